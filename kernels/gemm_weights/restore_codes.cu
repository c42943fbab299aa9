// The inverse of reorder_codes.cu. A thread makes 32 bits of the dense codes.
#include "gemm_weights/order.cuh"

extern "C" __global__ void restore_codes(const ChunkCodes* codes, int n, int k, uint8_t* values) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int64_t total_bits = int64_t{n} * k * BITS;
  if (32 * index >= total_bits) return;

  // The first code may have begun in the word before.
  const int64_t first = 32 * index / BITS;
  int row = first / k;
  int column = first % k;
  uint32_t word = 0;
  for (int bit = first * BITS - 32 * index; bit < 32 && row < n; bit += BITS) {
    const uint32_t code = narrow_code(reordered_code(codes, k, row, column));
    word |= bit < 0 ? code >> -bit : code << bit;
    if (++column == k) {
      column = 0;
      ++row;
    }
  }
  store_32_bits(values, total_bits, index, word);
}
