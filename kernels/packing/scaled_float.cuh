// Minifloat codes under a scale. scaled_integer.cuh has the same names for integers.
// Needs SATURATE to be 1: a block's largest value can land a little past the format's.
#pragma once

#include "divisor.cuh"
#include "encode_float.cuh"
#include "round_floats.cuh"

constexpr bool KEEPS_SPECIALS = NAN_CODE != 0;  // whether NaN and infinity have codes
constexpr int OFFSET = 0;                       // only an unsigned integer has one

// The code of any value under any scale: the definition that the quick way must match.
template <typename Real>
__device__ inline uint32_t encode_scaled(Real value, Divisor divisor, uint64_t seed,
                                         int64_t index) {
  if (!KEEPS_SPECIALS && divisor.scale != divisor.scale) return 0;
  if (isfinite(value)) return encode_float(divisor.divide_carefully(value), seed, index);
  // Infinity is not clipped, which would pass it off as the block's largest value.
  return (isinf(value) ? OVERFLOW_CODE : NAN_CODE) | (sign_of(value) << SIGN_POSITION);
}

// The quick way: four finite quotients to four packed codes, to nearest-even.
__device__ inline uint32_t encode_quotients(const float (&quotients)[4], Divisor) {
  return round_quad(quotients);
}
