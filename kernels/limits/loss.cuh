// What the rungs share. Each adds up a classifier's loss, log(1 + exp(-x)), over n scores.
#pragma once

#include "common/types.cuh"

// As it is often written.
__device__ inline float loss(float x) { return log(1.0 + exp(-1.0 * x)); }

// In floats alone, with the card's own approximations of exp and log.
__device__ inline float quick_loss(float x) { return __logf(1.0f + __expf(-x)); }

// The warp adds up its lanes' sums, and one lane adds that to the total.
__device__ inline void add_to_total(float* total, float sum) {
  for (int distance = 16; distance >= 1; distance /= 2) {
    sum += __shfl_xor_sync(ALL_LANES, sum, distance);
  }
  if (threadIdx.x % WARP_SIZE == 0) atomicAdd(total, sum);
}
