// From a block's values to its scale. labkit/formats/scales.py has the same rules in NumPy.
// Needs the format (see float_format.cuh) and IS_MX.
#pragma once

#include "float_format.cuh"

constexpr uint32_t FLOAT_NAN_BITS = 0x7fc00000;

// Floats that are not negative order as their bits do, so maxima are taken of integers.
// Infinity and NaN are left out if the format has a code for them. If not, they poison the block.
template <typename Real>
__device__ inline uint32_t magnitude_bits(Real value) {
  if (!isfinite(value)) return NAN_CODE ? 0 : FLOAT_NAN_BITS;
  constexpr Real FLOAT_MAX = 0x1.fffffep127;
  return __float_as_uint(fmin(fabs(value), FLOAT_MAX));
}

// The scale of a block whose largest magnitude has these bits.
__device__ inline float scale_for(uint32_t largest) {
  if (!NAN_CODE && largest == FLOAT_NAN_BITS) return __uint_as_float(FLOAT_NAN_BITS);
  if (IS_MX) {
    // The power of two that gives the largest value the format's largest exponent.
    const int exponent_field = static_cast<int>(largest >> 23) - MAX_EXPONENT;
    return exponent_field > 0 ? __int_as_float(exponent_field << 23) : 0x1p-127f;
  }
  if (largest == 0) return 1;
  // A subnormal scale would lose bits, or be zero.
  return fmaxf(__uint_as_float(largest) / decode_float(MAX_CODE), 0x1p-126f);
}

// MX scales are stored as E8M0 codes, which are the exponent fields of floats.
__device__ inline void store_scale(void* scales, int64_t block, float scale) {
  if (IS_MX) static_cast<uint8_t*>(scales)[block] = __float_as_uint(scale) >> 23;
  else static_cast<float*>(scales)[block] = scale;
}
