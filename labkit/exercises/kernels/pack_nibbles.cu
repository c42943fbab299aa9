#include "common/types.cuh"

// At least n threads run. The storage starts as zeros.
__global__ void pack_nibbles(const int8_t* values, uint8_t* storage, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifdef SOLUTION
  if (2 * i >= n) return;
  const int low = values[2 * i] & 0xf;
  const int high = 2 * i + 1 < n ? values[2 * i + 1] & 0xf : 0;
  storage[i] = low | high << 4;
#else
  if (i >= n) return;
  storage[i / 2] |= values[i] << (4 * (i % 2));
#endif
}
