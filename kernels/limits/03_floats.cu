// Rung 3: the same loop as rung 2, with its arithmetic in floats.
// In rung 2 the constant 1.0 is a double, and so exp and log are worked out to 16 digits.

#include "limits/loss.cuh"

extern "C" __global__ void loss_floats(const float* scores, float* total, int n) {
  const int first = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
  float sum = 0;
#pragma unroll 1  // one load at a time, so that the waits can be counted by hand
  for (int i = first; i < n; i += threads) {
    const float x = scores[i];
    sum += quick_loss(x);
  }
  add_to_total(total, sum);
}
