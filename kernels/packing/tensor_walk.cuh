// A few thread blocks walk through a tensor side by side, and each writes the total of what it met.
// That needs no atomics, and so no memory that starts as zeros.
// Needs TURNS, the groups that a thread loads at once. `values` starts on a 16-byte boundary.
#pragma once

#include "group_summary.cuh"
#include "team_total.cuh"

// `measure` gives the Extremes or the Sum of a loaded group, whose number it is also told.
template <typename Total, typename Measure>
__device__ inline void walk_tensor(const VALUE* values, uint32_t group_count, Total* totals,
                                   Measure measure) {
  constexpr int TILE_GROUPS = TURNS * THREADS;
  Total total = {};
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
      total = combine(total, measure(loaded[turn], first + turn * THREADS));
    }
  }

  total = team_total<THREADS, THREADS>(total);
  if (threadIdx.x == 0) totals[blockIdx.x] = total;
}
