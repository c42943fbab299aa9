#include "common/types.cuh"

// One warp for each row of A. B has at most 65,536 rows, of fewer than 32,768 bits.
__global__ void nearest_row(const uint32_t* a, const uint32_t* b, int* nearest, int n,
                            int words) {
  const int row = blockIdx.x, lane = threadIdx.x;

  int best = 0x7fffffff;  // a distance in the upper half, and its row of B in the lower
  for (int col = lane; col < n; col += WARP_SIZE) {
    int distance = 0;
    for (int word = 0; word < words; ++word) {
      distance += __popc(a[row * words + word] ^ b[col * words + word]);
    }
    best = min(best, distance << 16 | col);
  }
#ifdef SOLUTION
  for (int gap = 16; gap > 0; gap /= 2) best = min(best, __shfl_xor_sync(ALL_LANES, best, gap));
#endif
  if (lane == 0) nearest[row] = best & 0xffff;
}
