// Unpack: BITS bits each in, one byte each out, sign-extended if IS_SIGNED.
// Most of the traffic is the output, so each thread writes one whole 128-bit vector.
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

extern "C" __global__ void __launch_bounds__(THREADS)
unpack_values(const uint8_t* __restrict__ storage, int64_t storage_bytes, int64_t first_bit,
              int64_t count, uint8_t* __restrict__ values) {
  const int64_t group = static_cast<int64_t>(blockIdx.x) * THREADS + threadIdx.x;
  const int64_t first = group * GROUP_ELEMENTS;
  if (first >= count) return;
  const bool is_whole = first + GROUP_ELEMENTS <= count;

  // Read the group in its widest pieces if it is aligned, else from whichever bit it starts on.
  const uint8_t* packed = storage + first_bit / 8;
  PackedGroup codes = {};
  if (is_whole && first_bit % 8 == 0 && is_aligned(packed, GROUP_ALIGNMENT)) {
    codes = load_group(packed, group);
  } else {
#pragma unroll
    for (int i = 0; 4 * i < GROUP_BYTES; ++i) {
      codes.words[i] = load_32_bits(storage, storage_bytes, first_bit + first * BITS + 32 * i);
    }
  }

  if (is_whole && is_aligned(values, 16)) {
    reinterpret_cast<uint4*>(values)[group] = {unpack_quad(codes, 0), unpack_quad(codes, 1),
                                               unpack_quad(codes, 2), unpack_quad(codes, 3)};
  } else {
#pragma unroll
    for (int i = 0; i < GROUP_ELEMENTS; ++i) {
      if (first + i < count) values[first + i] = unpack_quad(codes, i / 4) >> (8 * (i % 4));
    }
  }
}
