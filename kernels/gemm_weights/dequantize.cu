// The first half of rung 1: writes every weight out as a float32. A thread makes eight.
#include "gemm_weights/stored.cuh"

extern "C" __global__ void dequantize_weights(const Stored stored, float4* floats) {
  const int64_t run = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int runs_per_row = ceil_div(stored.k, 8);
  if (run / runs_per_row >= stored.n) return;

  float weights[8];
  stored.dequantize(weights, run / runs_per_row, run % runs_per_row * 8);
  floats[2 * run] = {weights[0], weights[1], weights[2], weights[3]};
  floats[2 * run + 1] = {weights[4], weights[5], weights[6], weights[7]};
}
