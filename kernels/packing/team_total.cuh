// A team is a power of two of neighbouring threads, from one thread to a whole thread block.
#pragma once

#include "summary.cuh"

// Gives every thread the Extremes or the Sum of its team. All threads must call it, and only once
// for each of the two types.
template <int TeamThreads, int BlockThreads, typename Total>
__device__ inline Total team_total(Total own) {
#pragma unroll
  for (int distance = 1; distance < TeamThreads && distance < WARP_SIZE; distance *= 2) {
    const auto fetch = [=](uint32_t word) { return __shfl_xor_sync(ALL_LANES, word, distance); };
    own = combine(own, shuffled(own, fetch));
  }

  if constexpr (TeamThreads > WARP_SIZE) {
    constexpr int TEAM_WARPS = TeamThreads / WARP_SIZE;
    __shared__ Total of_warp[BlockThreads / WARP_SIZE];
    if (threadIdx.x % WARP_SIZE == 0) of_warp[threadIdx.x / WARP_SIZE] = own;
    __syncthreads();  // every warp's total is written before any is read

    // Neighbouring lanes fetch one warp's total each, and then are a small team themselves.
    const int first_warp = threadIdx.x / TeamThreads * TEAM_WARPS;
    return team_total<TEAM_WARPS, BlockThreads>(of_warp[first_warp + threadIdx.x % TEAM_WARPS]);
  }
  return own;
}

// The same for a whole thread block, of the `count` totals that an earlier kernel left.
template <int BlockThreads, typename Total>
__device__ inline Total total_of(const Total* totals, uint32_t count) {
  Total own = {};
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < count; i += BlockThreads) own = combine(own, totals[i]);
  return team_total<BlockThreads, BlockThreads>(own);
}
