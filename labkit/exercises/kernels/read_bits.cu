#include "common/types.cuh"

// One thread for each of the n elements of a packed uint1 tensor.
__global__ void read_bits(const uint8_t* storage, uint8_t* values, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
#ifdef SOLUTION
  values[i] = (storage[i / 8] >> (i % 8)) & 1;
#else
  values[i] = storage[i / 8];
#endif
}
