// Rung 4: the same as rung 3, with four scores to a load.
// A thread waits for memory a quarter as often, and each wait brings four times the bytes.

#include "limits/loss.cuh"

extern "C" __global__ void loss_vectors(const float* scores, float* total, int n) {
  const int first = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
  float sum = first < n % 4 ? quick_loss(scores[n - 1 - first]) : 0;  // what fills no vector
#pragma unroll 1  // one load at a time, so that the waits can be counted by hand
  for (int i = first; i < n / 4; i += threads) {
    const float4 x = reinterpret_cast<const float4*>(scores)[i];
    sum += quick_loss(x.x) + quick_loss(x.y) + quick_loss(x.z) + quick_loss(x.w);
  }
  add_to_total(total, sum);
}
