#include "common/packed.cuh"

// One thread for each result. Rows of k bits follow each other with no gap, as lk.pack lays them.
__global__ void ragged_distances(const uint8_t* a, const uint8_t* b, int* out, int m, int n,
                                 int k) {
  const int row = blockIdx.y, col = blockIdx.x * WARP_SIZE + threadIdx.x;
  if (col >= n) return;

  int distance = 0;
  for (int bit = 0; bit < k; bit += 32) {
    const uint32_t a_word = load_32_bits(a, ceil_div(m * k, 8), row * k + bit);
    const uint32_t b_word = load_32_bits(b, ceil_div(n * k, 8), col * k + bit);
#ifdef SOLUTION
    distance += __popc((a_word ^ b_word) & low_bits(k - bit));
#else
    distance += __popc(a_word ^ b_word);
#endif
  }
  out[row * n + col] = distance;
}
