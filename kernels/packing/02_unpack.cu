// Unpack: BITS bits each in, one byte each out, sign-extended if IS_SIGNED.
// Most of the traffic is the output, so each thread writes whole 128-bit vectors.
#include "group.cuh"

// Copies the sign bit of each of four codes into the bits above it.
__device__ inline uint32_t extend_signs(uint32_t bytes) {
  // A set sign bit times FILL is ones from bit BITS to bit 7; nothing carries into the next byte.
  constexpr uint32_t FILL = (1u << (9 - BITS)) - 2;
  const uint32_t signs = bytes & (EACH_BYTE << (BITS - 1));
  return IS_SIGNED ? bytes | (signs * FILL) : bytes;
}

__device__ inline uint32_t unpack_quad(const PackedGroup& group, int quad) {
  return extend_signs(open_gaps(get_quad(group, quad)));
}

__device__ inline uint4 unpack_group(const PackedGroup& group) {
  return {unpack_quad(group, 0), unpack_quad(group, 1), unpack_quad(group, 2),
          unpack_quad(group, 3)};
}

// For the end of the array, and for groups that start at any bit.
__device__ inline void unpack_group_anywhere(const uint8_t* storage, int64_t storage_bytes,
                                             int64_t first_bit, int64_t count, uint8_t* values,
                                             int64_t group) {
  const int64_t first = group * GROUP_ELEMENTS;
  if (first >= count) return;
  PackedGroup codes = {};
#pragma unroll
  for (int i = 0; 4 * i < GROUP_BYTES; ++i) {
    codes.words[i] = load_32_bits(storage, storage_bytes, first_bit + first * BITS + 32 * i);
  }
  if (first + GROUP_ELEMENTS <= count && is_aligned(values, 16)) {
    reinterpret_cast<uint4*>(values)[group] = unpack_group(codes);
    return;
  }
#pragma unroll
  for (int i = 0; i < GROUP_ELEMENTS; ++i) {
    if (first + i < count) values[first + i] = unpack_quad(codes, i / 4) >> (8 * (i % 4));
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
unpack_values(const uint8_t* __restrict__ storage, int64_t storage_bytes, int64_t first_bit,
              int64_t count, uint8_t* __restrict__ values) {
  constexpr int BLOCK_GROUPS = THREADS * GROUPS_PER_THREAD;
  const int64_t block_start = static_cast<int64_t>(blockIdx.x) * BLOCK_GROUPS;
  const int64_t first_group = block_start + threadIdx.x;
  const bool block_is_full = (block_start + BLOCK_GROUPS) * GROUP_ELEMENTS <= count;
  const uint8_t* packed = storage + first_bit / 8;
  const bool groups_are_aligned = first_bit % 8 == 0 && is_aligned(packed, GROUP_ALIGNMENT);

  if (block_is_full && groups_are_aligned && is_aligned(values, 16)) {
    PackedGroup loaded[GROUPS_PER_THREAD];
#pragma unroll
    for (int g = 0; g < GROUPS_PER_THREAD; ++g) {
      loaded[g] = load_group(packed, first_group + g * THREADS);
    }
#pragma unroll
    for (int g = 0; g < GROUPS_PER_THREAD; ++g) {
      reinterpret_cast<uint4*>(values)[first_group + g * THREADS] = unpack_group(loaded[g]);
    }
  } else {
#pragma unroll 1
    for (int g = 0; g < GROUPS_PER_THREAD; ++g) {
      const int64_t group = first_group + g * THREADS;
      unpack_group_anywhere(storage, storage_bytes, first_bit, count, values, group);
    }
  }
}
