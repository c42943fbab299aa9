// One scale for a whole tensor, first pass. No team can hold a tensor, so it must be read twice.
// A few thread blocks walk through it side by side, and each writes the largest magnitude that it
// met. That needs no atomics, and so no memory that starts as zeros.
//
// Needs TURNS, the groups that a thread loads at once. `values` starts on a 16-byte boundary.
#include "group_maximum.cuh"
#include "team_maximum.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
tensor_maxima(const VALUE* __restrict__ values, uint32_t group_count,
              uint32_t* __restrict__ maxima) {
  constexpr int TILE_GROUPS = TURNS * THREADS;
  uint32_t largest = 0;
  for (uint32_t first = blockIdx.x * TILE_GROUPS + threadIdx.x; first < group_count;
       first += gridDim.x * TILE_GROUPS) {
    // All the loads are issued before the first is needed.
    FloatGroup loaded[TURNS] = {};
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
      const uint32_t group = first + turn * THREADS;
      if (group < group_count) loaded[turn] = load_floats(values, group);
    }
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
      largest = max(largest, group_maximum(loaded[turn], values, first + turn * THREADS).bits);
    }
  }

  largest = team_maximum<THREADS, THREADS>(largest);
  if (threadIdx.x == 0) maxima[blockIdx.x] = largest;
}
