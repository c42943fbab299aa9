// Rung 1: a thread for each score.

#include "limits/loss.cuh"

extern "C" __global__ void loss_single(const float* scores, float* total, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float sum = i < n ? loss(scores[i]) : 0;
  add_to_total(total, sum);
}
