// From a group of values and their scale to packed codes: the quick way if it applies.
#pragma once

#include "float_group.cuh"
#include "scale_rule.cuh"

__device__ inline PackedGroup quantize_quickly(const FloatGroup& loaded, Divisor divisor) {
  PackedGroup codes = {};
#pragma unroll
  for (int quad = 0; quad < 4; ++quad) {
    float quotients[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) quotients[i] = divisor.divide(value_at(loaded, 4 * quad + i));
    put_quad(codes, quad, encode_quotients(quotients, divisor));
  }
  return codes;
}

// By the definition. It reads memory again, so that its loop need not be unrolled.
__device__ inline PackedGroup quantize_carefully(const VALUE* values, int64_t group,
                                                 Divisor divisor, uint64_t seed) {
  PackedGroup codes = {};
#pragma unroll 1
  for (int i = GROUP_ELEMENTS - 1; i >= 0; --i) {
    // The codes so far move up by one, to make room at the bottom.
#pragma unroll
    for (int word = 3; word > 0; --word) {
      codes.words[word] = __funnelshift_l(codes.words[word - 1], codes.words[word], BITS);
    }
    const int64_t index = group * GROUP_ELEMENTS + i;
    const uint32_t code = encode_scaled(as_real(values[index]), divisor, seed, index);
    codes.words[0] = codes.words[0] << BITS | code;
  }
  return codes;
}

// `loaded` is group number `group` of `values`. `all_finite` promises no infinity or NaN in it.
__device__ inline PackedGroup quantize_group(const FloatGroup& loaded, bool all_finite,
                                             const VALUE* values, int64_t group, Divisor divisor,
                                             uint64_t seed) {
  if (THE_ROUNDING == Rounding::nearest_even && all_finite && divisor.is_usable()) {
    return quantize_quickly(loaded, divisor);
  }
  return quantize_carefully(values, group, divisor, seed);
}

// Stores a group's codes, if it `is_inside`. Every lane of the warp must call it.
// At 5 and 7 bits a group is that many 2-byte pieces. If each lane stored its own, each store would
// touch a little of every sector, at a third of the speed. So the warp deals the pieces out afresh,
// and neighbouring lanes store neighbouring ones.
__device__ inline void store_with_warp(uint8_t* packed, uint32_t group, bool is_inside,
                                       const PackedGroup& codes) {
  if (BITS != 5 && BITS != 7) {
    if (is_inside) store_group(packed, group, codes);
    return;
  }
  constexpr uint32_t OUTSIDE = ~0u;
#pragma unroll
  for (int step = 0; step < BITS; ++step) {
    const uint32_t place = step * WARP_SIZE + threadIdx.x % WARP_SIZE;
    const uint32_t owner = place / BITS, piece = place % BITS;
    uint32_t pair = 0;
#pragma unroll
    for (int word = 0; 2 * word < BITS; ++word) {
      const uint32_t fetched = __shfl_sync(ALL_LANES, codes.words[word], owner);
      if (word == piece / 2) pair = fetched;
    }
    const uint32_t target = __shfl_sync(ALL_LANES, is_inside ? group : OUTSIDE, owner);
    uint16_t* pieces = reinterpret_cast<uint16_t*>(packed) + uint64_t{target} * BITS;
    if (target != OUTSIDE) pieces[piece] = pair >> (16 * (piece % 2));
  }
}
