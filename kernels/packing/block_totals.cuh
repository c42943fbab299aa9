// The Extremes or the Sum of each block, for any shape and any input type, by integer atomics.
#pragma once

#include "blocks.cuh"
#include "team_total.cuh"

using RealValue = decltype(as_real(VALUE{}));  // float or double

__device__ inline void add_to(Extremes* total, Extremes own) {
#pragma unroll
  for (int side = 0; side < SIDES; ++side) atomicMax(total->bits + side, own.bits[side]);
}

__device__ inline void add_to(Sum* total, Sum own) { atomicAdd(&total->units, own.units); }

// `totals` starts as zeros. `measure` gives the total of one value, whose block it is also told.
template <typename Total, typename Measure>
__device__ inline void total_blocks(const VALUE* values, int64_t count, int64_t columns,
                                    Total* totals, Measure measure) {
  Quad<VALUE> loaded[QUADS_PER_THREAD];
#pragma unroll
  for (int turn = 0; turn < QUADS_PER_THREAD; ++turn) {
    loaded[turn] = load_quad(values, count, own_quad(turn));
  }

  // With one scale for the tensor the atomics would queue up, so a thread block makes just one.
  if (BLOCK_ROWS == 0) {
    Total total = {};
#pragma unroll
    for (const Quad<VALUE>& quad : loaded) {
#pragma unroll
      for (const VALUE value : quad.values) total = combine(total, measure(as_real(value), 0));
    }
    total = team_total<THREADS, THREADS>(total);
    if (threadIdx.x == 0) add_to(totals, total);
    return;
  }

#pragma unroll
  for (int turn = 0; turn < QUADS_PER_THREAD; ++turn) {
    // Threads past the end bring zeros to the last quad's block.
    const int64_t quad = min(own_quad(turn), (count - 1) / 4);
    const Quad<int64_t> blocks = blocks_of_quad(quad, count, columns);
    const int64_t block = blocks.values[0];
    Total total = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Total own = measure(as_real(loaded[turn].values[i]), blocks.values[i]);
      if (blocks.values[i] == block) total = combine(total, own);
      else add_to(totals + blocks.values[i], own);
    }

    // A run of lanes with one block pools its totals in the first of them. A warp's blocks are
    // close together, so their low 32 bits tell them apart.
    const uint32_t key = block, lane = threadIdx.x % WARP_SIZE;
    const bool starts_run = __shfl_up_sync(ALL_LANES, key, 1) != key || lane == 0;
    const uint32_t later_starts = __ballot_sync(ALL_LANES, starts_run) >> lane >> 1;
    const int lanes_left = later_starts ? __ffs(later_starts) : WARP_SIZE - lane;
#pragma unroll
    for (int distance = 1; distance < WARP_SIZE; distance *= 2) {
      const auto fetch = [=](uint32_t word) { return __shfl_down_sync(ALL_LANES, word, distance); };
      const Total other = shuffled(total, fetch);
      if (distance < lanes_left) total = combine(total, other);
    }
    if (starts_run) add_to(totals + block, total);
  }
}
