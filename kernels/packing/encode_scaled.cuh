// The code of any value under any scale: the definition that the quicker ways must match.
// Needs SATURATE to be 1: a block's largest value can land a little past the format's.
#pragma once

#include "encode_float.cuh"

template <typename Real>
__device__ inline uint32_t encode_scaled(Real value, float scale, uint64_t seed, int64_t index) {
  if (!NAN_CODE && scale != scale) return 0;
  if (isfinite(value)) return encode_float(value / scale, seed, index);
  // Infinity is not clipped, which would pass it off as the block's largest value.
  return (isinf(value) ? OVERFLOW_CODE : NAN_CODE) | (sign_of(value) << SIGN_POSITION);
}
