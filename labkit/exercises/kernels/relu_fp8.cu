#include "common/types.cuh"

// One thread for each of n words. A word holds four FP8 codes.
__global__ void relu_fp8(uint32_t* words, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
#ifdef SOLUTION
  const uint32_t word = words[i];
  const uint32_t signs = (word >> 7) & 0x01010101;
  words[i] = word & ~(signs * 0xff);
#else
  uint8_t* codes = reinterpret_cast<uint8_t*>(words + i);
  for (int lane = 0; lane < 4; ++lane) {
    if (codes[lane] & 0x80) codes[lane] = 0;
  }
#endif
}
