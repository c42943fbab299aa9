// Marks every row count as "not there yet" for the tuned rung: see shared_counts.cuh.
// A memset would do the same, but the GEMM could not start until it was over.
#include "common/hopper_ptx.cuh"

extern "C" __global__ void clear_counts(int* words, int count) {
  let_next_kernel_start();
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) words[index] = -1;
}
