#include "common/mma.cuh"

__device__ uint32_t word_at(const uint32_t* matrix, int rows, int words, int row, int word) {
  return row < rows && word < words ? matrix[row * words + word] : 0;
}

// Step 3, with the AND instruction. a_ones and b_ones hold each row's count of ones.
__global__ void fused_and(const uint32_t* a, const uint32_t* b, const int* a_ones,
                          const int* b_ones, uint32_t* out, int m, int n, int words,
                          int threshold) {
  const int top = blockIdx.y * MMA_M + lane_group(), first_col = blockIdx.x * 32;
  int both[4][4] = {};
  for (int first = 0; first < words; first += 8) {
    const int word = first + lane_member();
    const uint32_t a_fragment[4] = {
        word_at(a, m, words, top, word), word_at(a, m, words, top + 8, word),
        word_at(a, m, words, top, word + 4), word_at(a, m, words, top + 8, word + 4)};
    for (int j = 0; j < 4; ++j) {
      const int col = first_col + j * MMA_N + lane_group();
      const uint32_t b_fragment[2] = {word_at(b, n, words, col, word),
                                      word_at(b, n, words, col, word + 4)};
      mma_and_popc(both[j], a_fragment, b_fragment);
    }
  }

  for (int half = 0; half < 2; ++half) {
    const int row = top + 8 * half;
    uint32_t bits = 0;
    for (int j = 0; j < 4; ++j) {
      for (int i = 0; i < 2; ++i) {
        const int bit = j * MMA_N + 2 * lane_member() + i, col = first_col + bit;
        if (row >= m || col >= n) continue;
#ifdef SOLUTION
        const int distance = a_ones[row] + b_ones[col] - 2 * both[j][2 * half + i];
#else
        const int distance = both[j][2 * half + i];
#endif
        if (distance >= threshold) bits |= 1u << bit;
      }
    }
    bits |= __shfl_xor_sync(ALL_LANES, bits, 1);
    bits |= __shfl_xor_sync(ALL_LANES, bits, 2);
    if (lane_member() == 0 && row < m) out[row * gridDim.x + blockIdx.x] = bits;
  }
}
