// Rung 2: each thread takes many scores, so the grid can be any size.
// Rung 1 updates the total once for every 32 scores. This updates it once for each warp.

#include "limits/loss.cuh"

extern "C" __global__ void loss_loop(const float* scores, float* total, int n) {
  const int first = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
  float sum = 0;
#pragma unroll 1  // one load at a time, so that the waits can be counted by hand
  for (int i = first; i < n; i += threads) {
    const float x = scores[i];
    sum += loss(x);
  }
  add_to_total(total, sum);
}
