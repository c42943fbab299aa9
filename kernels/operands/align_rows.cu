// Copies rows that may start at any bit, so that each starts on a 16-byte boundary and is filled up
// with zeros to the next. The data stays packed. Vector loads, cp.async and TMA all need this, and
// zeros add nothing to any sum, so no GEMM has to think about a ragged K.
#include "common/types.cuh"

// The aligned word at `address`, without touching a byte outside [begin, end).
__device__ uint32_t read_word(const uint8_t* address, const uint8_t* begin, const uint8_t* end) {
  if (begin <= address && address + 4 <= end) {
    return *reinterpret_cast<const uint32_t*>(address);
  }
  uint32_t word = 0;
  for (int byte = 0; byte < 4; ++byte) {
    if (begin <= address + byte && address + byte < end) {
      word |= uint32_t{address[byte]} << (8 * byte);
    }
  }
  return word;
}

// One thread makes 16 bytes.
extern "C" __global__ void align_rows(const uint8_t* storage, int64_t storage_bytes,
                                      int64_t first_bit, int64_t row_stride_bits, int64_t row_bits,
                                      int rows, uint4* aligned) {
  const int64_t chunks_per_row = ceil_div(row_bits, 128);
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int64_t row = index / chunks_per_row;
  const int64_t bit_in_row = index % chunks_per_row * 128;
  if (row >= rows) return;

  // Count bits from the word boundary at or before the storage.
  const int misalignment = reinterpret_cast<uint64_t>(storage) % 4;
  const int64_t bit = 8 * misalignment + first_bit + row * row_stride_bits + bit_in_row;
  const uint8_t* first_word = storage - misalignment + bit / 32 * 4;

  uint32_t source[5];
#pragma unroll
  for (int i = 0; i < 5; ++i) {
    source[i] = read_word(first_word + 4 * i, storage, storage + storage_bytes);
  }

  uint32_t words[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    words[i] = __funnelshift_r(source[i], source[i + 1], bit % 32);
    const int64_t bits_left = row_bits - bit_in_row - 32 * i;
    if (bits_left < 32) {
      words[i] = bits_left > 0 ? words[i] & ((1u << bits_left) - 1) : 0;
    }
  }
  aligned[index] = {words[0], words[1], words[2], words[3]};
}
