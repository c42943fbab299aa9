// An operand as the user has it: evenly spaced rows that may start at any bit.
#pragma once
#include "common/types.cuh"

// Aligned words of the storage. The bits that are wanted start `shift` bits into the first.
struct SourceWords {
  const uint8_t* storage;
  int64_t storage_bytes;
  int64_t offset;  // of the first word, which may start before the storage
  int shift;

  __device__ bool has(int words) const {
    return 0 <= offset && offset + 4 * words <= storage_bytes;
  }

  // For words that are known to lie inside the storage.
  __device__ const uint32_t* inside() const {
    return reinterpret_cast<const uint32_t*>(storage + offset);
  }

  // Any word, without touching a byte outside the storage.
  __device__ uint32_t at_edge(int index) const {
    uint32_t word = 0;
    for (int byte = 0; byte < 4; ++byte) {
      const int64_t place = offset + 4 * index + byte;
      if (0 <= place && place < storage_bytes) word |= uint32_t{storage[place]} << (8 * byte);
    }
    return word;
  }
};

struct PackedRows {
  const uint8_t* storage;
  int64_t storage_bytes;
  int64_t first_bit;
  int64_t row_stride_bits;

  __device__ SourceWords words_from(int64_t row, int64_t bit_in_row) const {
    // Count bits from the word boundary at or before the storage.
    const int misalignment = reinterpret_cast<uint64_t>(storage) % 4;
    const uint64_t bit = 8 * misalignment + first_bit + row * row_stride_bits + bit_in_row;
    return {storage, storage_bytes, int64_t(bit / 32 * 4) - misalignment, int(bit % 32)};
  }
};

// A kernel takes the fields one by one, and then the number of rows.
#define ROWS_PARAMETERS(x) \
  const uint8_t *x, int64_t x##_bytes, int64_t x##_first_bit, int64_t x##_stride_bits, int x##_rows
#define ROWS_OF(x) PackedRows{x, x##_bytes, x##_first_bit, x##_stride_bits}

// Clears what lies past the end of a row that has `count` bits left, or none.
__device__ inline uint32_t first_bits(uint32_t word, int count) {
  return word & __funnelshift_lc(~0u, 0, max(count, 0));  // shifts in up to 32 ones
}
