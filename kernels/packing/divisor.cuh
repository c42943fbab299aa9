// Dividing many values by one scale: one reciprocal, and then three instructions a value.
// Needs IS_MX.
//
// value * reciprocal alone can be a bit or two off, and a tie would then round the wrong way. One
// correction step gives a quotient that rounds to the same code as the true one does.
// tests/packed/check_division.cpp tries every scale, beside every point where a code changes.
#pragma once

#include "common/types.cuh"

__device__ inline float reciprocal_of(float scale) {
  if (!IS_MX) return __frcp_rn(scale);
  // An MX scale is 2^(field - 127), so its reciprocal has the exponent field 254 - field.
  return __uint_as_float((254 - (__float_as_uint(scale) >> 23)) << 23);
}

struct Divisor {
  float scale;
  float reciprocal;

  __device__ explicit Divisor(float scale) : scale(scale), reciprocal(reciprocal_of(scale)) {}

  // Under a tiny scale the correction would underflow. A scale of NaN fails the test too.
  __device__ bool is_usable() const { return scale >= (IS_MX ? 0 : 0x1p-80f); }

  // For a finite value.
  __device__ float divide(float value) const {
    const float estimate = __fmul_rn(value, reciprocal);
    if (IS_MX) return estimate;  // the reciprocal of a power of two is exact
    // A fused multiply-add does not round its product. With the signs this way round, -0 stays -0.
    const float excess = fmaf(estimate, scale, -value);
    return fmaf(-excess, reciprocal, estimate);
  }
};
