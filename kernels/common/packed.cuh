// Reading and writing packed bits. Bit b of a storage is bit b % 8 of byte b / 8.
// A storage may start and end at any address; nothing here touches a byte outside it.
#pragma once

#include "common/types.cuh"

// A word whose `count` lowest bits are set, for a count of 0 to 32.
__device__ constexpr uint32_t low_bits(int count) {
  return count >= 32 ? 0xffffffffu : (1u << count) - 1;
}

__device__ inline bool is_aligned(const void* pointer, int bytes) {
  return reinterpret_cast<uint64_t>(pointer) % bytes == 0;
}

// 32 bits that start anywhere lie in two neighbouring aligned words.
struct WordPair {
  int64_t byte;  // where the first word starts; up to 3 bytes before the storage
  int shift;     // where the bits start in the first word; if 0, the second is not needed
};

__device__ inline WordPair locate_bits(const uint8_t* storage, int64_t first_bit) {
  const int skew_bytes = reinterpret_cast<uint64_t>(storage) % 4;
  const int64_t bit = first_bit + 8 * skew_bytes;
  return {(bit >> 5) * 4 - skew_bytes, static_cast<int>(bit & 31)};
}

__device__ inline bool lies_inside(WordPair pair, int64_t storage_bytes) {
  return pair.byte >= 0 && pair.byte + (pair.shift ? 8 : 4) <= storage_bytes;
}

// The bits of a pair that lies inside the storage, or zero if not `wanted`. It needs no branch.
__device__ inline uint32_t load_pair_if(bool wanted, const uint8_t* storage, WordPair pair) {
  const uint32_t* words = reinterpret_cast<const uint32_t*>(storage + pair.byte);
  const uint32_t low = wanted ? words[0] : 0;
  const uint32_t high = wanted && pair.shift ? words[1] : 0;
  return __funnelshift_r(low, high, pair.shift);
}

// The 32 bits from `first_bit` on. Bits outside the storage read as zero.
__device__ inline uint32_t load_32_bits(const uint8_t* storage, int64_t storage_bytes,
                                        int64_t first_bit) {
  const WordPair pair = locate_bits(storage, first_bit);
  if (lies_inside(pair, storage_bytes)) return load_pair_if(true, storage, pair);

  uint64_t bits = 0;
#pragma unroll 1
  for (int i = 0; i < 8; ++i) {
    const int64_t byte = pair.byte + i;
    if (byte >= 0 && byte < storage_bytes) bits |= static_cast<uint64_t>(storage[byte]) << (8 * i);
  }
  return static_cast<uint32_t>(bits >> pair.shift);
}

// Word number `index` of a dense run of `total_bits`. Spare bits of the last byte become zero.
__device__ inline void store_32_bits(uint8_t* storage, int64_t total_bits, int64_t index,
                                     uint32_t word) {
  const int64_t bits_left = total_bits - 32 * index;
  if (bits_left >= 32 && is_aligned(storage, 4)) {
    reinterpret_cast<uint32_t*>(storage)[index] = word;
    return;
  }
  const int bit_count = bits_left < 32 ? bits_left : 32;
  word &= low_bits(bit_count);
#pragma unroll 1
  for (int i = 0; 8 * i < bit_count; ++i) storage[4 * index + i] = word >> (8 * i);
}
