#include "common/types.cuh"

// One thread for each of n finite halves, given as their bits.
__global__ void round_to_e5m2(const uint16_t* halves, uint8_t* codes, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const uint32_t bits = halves[i];
#ifdef SOLUTION
  const uint32_t is_odd = (bits >> 8) & 1;
  codes[i] = (bits + 0x7f + is_odd) >> 8;
#else
  codes[i] = bits >> 8;
#endif
}
