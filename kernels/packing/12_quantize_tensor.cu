// One scale for a whole tensor, second pass. Each thread block works the scale out for itself, from
// the few maxima of the first pass, while its own values are on their way.
//
// Needs TURNS, the groups for each thread. `values` starts on a 16-byte boundary.
#include "group_maximum.cuh"
#include "quantize_group.cuh"
#include "team_maximum.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
quantize_tensor(const VALUE* __restrict__ values, uint32_t group_count,
                const uint32_t* __restrict__ maxima, uint32_t maxima_count, uint64_t seed,
                uint8_t* __restrict__ packed, void* __restrict__ scales) {
  // Start from the tensor's end, which the first pass has left in the cache.
  const uint32_t tile = gridDim.x - 1 - blockIdx.x;
  const uint32_t first = tile * TURNS * THREADS + threadIdx.x;
  FloatGroup loaded[TURNS] = {};
#pragma unroll
  for (int turn = 0; turn < TURNS; ++turn) {
    const uint32_t group = first + turn * THREADS;
    if (group < group_count) loaded[turn] = load_floats(values, group);
  }

  uint32_t largest = 0;
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < maxima_count; i += THREADS) largest = max(largest, maxima[i]);
  const Divisor divisor(scale_for(team_maximum<THREADS, THREADS>(largest)));
  if (first == 0) store_scale(scales, 0, divisor.scale);

#pragma unroll
  for (int turn = 0; turn < TURNS; ++turn) {
    const uint32_t group = first + turn * THREADS;
    if (group >= group_count) return;
    const bool all_finite = isfinite(largest_magnitude(loaded[turn]));
    store_group(packed, group,
                quantize_group(loaded[turn], all_finite, values, group, divisor, seed));
  }
}
