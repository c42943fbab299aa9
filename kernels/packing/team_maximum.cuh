// A team is a power of two of neighbouring threads, from one thread to a whole thread block.
#pragma once

#include "common/types.cuh"

// Gives every thread the largest value in its team. All threads must call it, and only once.
template <int TeamThreads, int BlockThreads>
__device__ inline uint32_t team_maximum(uint32_t value) {
#pragma unroll
  for (int distance = 1; distance < TeamThreads && distance < WARP_SIZE; distance *= 2) {
    value = max(value, __shfl_xor_sync(ALL_LANES, value, distance));
  }

  if constexpr (TeamThreads > WARP_SIZE) {
    constexpr int TEAM_WARPS = TeamThreads / WARP_SIZE;
    __shared__ uint32_t of_warp[BlockThreads / WARP_SIZE];
    if (threadIdx.x % WARP_SIZE == 0) of_warp[threadIdx.x / WARP_SIZE] = value;
    __syncthreads();  // every warp's maximum is written before any is read

    // Neighbouring lanes fetch one warp's maximum each, and then are a small team themselves.
    const int first_warp = threadIdx.x / TeamThreads * TEAM_WARPS;
    return team_maximum<TEAM_WARPS, BlockThreads>(of_warp[first_warp + threadIdx.x % TEAM_WARPS]);
  }
  return value;
}
