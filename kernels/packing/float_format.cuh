// A minifloat format, as labkit/formats/minifloats.py describes it.
// Needs EXPONENT_BITS, MANTISSA_BITS, IS_SIGNED, MAX_CODE, and NAN_CODE and INFINITY_CODE, which
// are 0 if the format has no such code.
#pragma once

#include "common/types.cuh"

constexpr int BIAS = (1 << (EXPONENT_BITS - 1)) - 1;
constexpr int MIN_EXPONENT = IS_SIGNED ? 1 - BIAS : -BIAS;  // E8M0 has no subnormals
constexpr int MAX_EXPONENT = (MAX_CODE >> MANTISSA_BITS) - BIAS;
constexpr int SIGN_POSITION = EXPONENT_BITS + MANTISSA_BITS;
constexpr int OVERFLOW_CODE = INFINITY_CODE ? INFINITY_CODE : NAN_CODE ? NAN_CODE : MAX_CODE;

__device__ inline float decode_float(uint32_t code) {
  const uint32_t magnitude = code & ((1 << SIGN_POSITION) - 1);

  // Put the two fields where a float has its own. That gives the value under float's bias of 127,
  // subnormals included, and one multiplication corrects the bias.
  const float under_wrong_bias = __uint_as_float(magnitude << (23 - MANTISSA_BITS));
  uint32_t bits = __float_as_uint(under_wrong_bias * __uint_as_float((254 - BIAS) << 23));

  if (!IS_SIGNED && magnitude == 0) bits = 0x00400000;  // 2^-127
  if (NAN_CODE && magnitude > MAX_CODE) bits = magnitude == INFINITY_CODE ? 0x7f800000 : 0x7fc00000;
  if (IS_SIGNED) bits |= (code >> SIGN_POSITION) << 31;
  return __uint_as_float(bits);
}
