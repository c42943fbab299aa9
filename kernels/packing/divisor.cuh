// Dividing many values by one scale: one reciprocal, and then three instructions a value.
// Needs SCALE_RULE and IS_INTEGER.
//
// value * reciprocal alone can be a bit or two off, and a tie would then round the wrong way. One
// correction step gives the quotient that a true division does.
// tests/packed/check_division.cpp tries every scale, with every value that is hard to divide by it.
#pragma once

#include "scheme.cuh"
#include "common/types.cuh"

__device__ inline float reciprocal_of(float scale, float tensor_scale) {
  if (IS_NVFP4) return __frcp_rn(tensor_scale) / scale;
  if (!IS_MX) return __frcp_rn(scale);
  // An MX scale is 2^(field - 127), so its reciprocal has the exponent field 254 - field.
  return __uint_as_float((254 - (__float_as_uint(scale) >> 23)) << 23);
}

struct Divisor {
  float scale;
  float zero_point;
  float reciprocal;

  __device__ explicit Divisor(float scale, float zero_point = 0, float tensor_scale = 1)
      : scale(scale), zero_point(zero_point), reciprocal(reciprocal_of(scale, tensor_scale)) {}

  // The definition. NVFP4's is a multiplication.
  template <typename Real>
  __device__ Real divide_carefully(Real value) const {
    return IS_NVFP4 ? value * reciprocal : value / scale;
  }

  // Under a tiny scale the correction would underflow, and under a huge one, which only a narrow
  // integer can have, the reciprocal would. A scale of NaN fails the test too.
  __device__ bool is_usable() const {
    return scale >= (IS_MX ? 0 : 0x1p-80f) && (!IS_INTEGER || scale <= 0x1p126f);
  }

  // For a finite value, if `is_usable`.
  __device__ float divide(float value) const {
    const float estimate = __fmul_rn(value, reciprocal);
    if (IS_MX || IS_NVFP4) return estimate;  // the reciprocal of a power of two is exact
    // A fused multiply-add does not round its product. With the signs this way round, -0 stays -0.
    const float excess = fmaf(estimate, scale, -value);
    return fmaf(-excess, reciprocal, estimate);
  }
};
