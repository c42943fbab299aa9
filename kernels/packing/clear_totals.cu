// Zeros, for the atomics of block_totals.cuh to start from.
#include "common/types.cuh"

extern "C" __global__ void clear_totals(uint32_t* words, int64_t count) {
  const int64_t word = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (word < count) words[word] = 0;
}
