// A tile's running sums on their way from one block of a cluster to the next.
//
// Each lane writes its sums into the next block's shared memory, for the lane of the same number.
// One place is enough: the baton cannot come round again until that lane has passed it on.
#pragma once
#include "common/pipeline/shape.cuh"

struct Baton {
  float4 fours[SUMS_PER_THREAD / 4][WARP_SIZE];  // one warp's
  ClusterBarrier landed;

  __device__ void pass(const float (&sums)[SUMS_PER_THREAD], int to_rank) {
#pragma unroll
    for (int i = 0; i < SUMS_PER_THREAD; i += 4) {
      const float4 four = {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
      store_in_block(to_rank, &fours[i / 4][lane_id()], four, landed);
    }
  }

  __device__ void take(float (&sums)[SUMS_PER_THREAD], int parity) {
    if (lane_id() == 0) landed.arrive_and_expect(sizeof(fours));
    landed.wait(parity);
#pragma unroll
    for (int i = 0; i < SUMS_PER_THREAD; i += 4) {
      const float4 four = fours[i / 4][lane_id()];
      sums[i] = four.x, sums[i + 1] = four.y, sums[i + 2] = four.z, sums[i + 3] = four.w;
    }
  }
};
