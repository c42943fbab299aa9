// Zeros, for the atomics of 07_block_maxima.cu to start from.
#include "common/types.cuh"

extern "C" __global__ void clear_maxima(uint32_t* maxima, int64_t blocks) {
  const int64_t block = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (block < blocks) maxima[block] = 0;
}
