// One scale for a whole tensor, last pass. Each thread block works the scale out for itself, from
// the few totals of the passes before, while its own values are on their way.
//
// Needs TURNS, the groups for each thread. `values` starts on a 16-byte boundary.
#include "group_summary.cuh"
#include "quantize_group.cuh"
#include "team_total.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
quantize_tensor(const VALUE* __restrict__ values, uint32_t group_count,
                const Extremes* __restrict__ maxima, const Sum* __restrict__ sums,
                uint32_t total_count, uint64_t seed, uint8_t* __restrict__ packed,
                void* __restrict__ scales, uint8_t* __restrict__ zero_points) {
  // Start from the tensor's end, which the pass before has left in the cache.
  const uint32_t tile = gridDim.x - 1 - blockIdx.x;
  const uint32_t first = tile * TURNS * THREADS + threadIdx.x;
  FloatGroup loaded[TURNS] = {};
#pragma unroll
  for (int turn = 0; turn < TURNS; ++turn) {
    const uint32_t group = first + turn * THREADS;
    if (group < group_count) loaded[turn] = load_floats(values, group);
  }

  const Extremes extremes = total_of<THREADS>(maxima, total_count);
  const Sum sum = IS_TERNARY ? total_of<THREADS>(sums, total_count) : Sum{};
  const uint64_t count = uint64_t{group_count} * GROUP_ELEMENTS;
  const Divisor divisor = divisor_for(extremes, sum, count, nullptr);
  if (first == 0) store_divisor(scales, zero_points, 0, divisor);

#pragma unroll
  for (int turn = 0; turn < TURNS; ++turn) {
    const uint32_t group = first + turn * THREADS;
    PackedGroup codes = {};
    if (group < group_count) {
      const bool all_finite = isfinite(largest_magnitude(loaded[turn]));
      codes = quantize_group(loaded[turn], all_finite, values, group, divisor, seed);
    }
    store_with_warp<THREADS>(packed, group, group < group_count, codes);
  }
}
