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
