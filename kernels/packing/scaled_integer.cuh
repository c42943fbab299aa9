// Integer codes under a scale. scaled_float.cuh has the same names for minifloats.
// Needs BITS, IS_SIGNED, SCALE_RULE and ROUNDING.
#pragma once

#include "divisor.cuh"
#include "rounding.cuh"
#include "common/packed.cuh"

constexpr bool KEEPS_SPECIALS = false;

// Values and zero points are worked out as signed ones, and an unsigned code is OFFSET higher.
// Without a zero point they are symmetric, so int4 ends at -7 and ternary at -1.
constexpr int SIGN_BIT = 1 << (BITS - 1);
constexpr int OFFSET = IS_SIGNED ? 0 : SIGN_BIT;
constexpr int HIGHEST = SIGN_BIT - 1;
constexpr int LOWEST = HAS_ZERO_POINT ? -SIGN_BIT : -HIGHEST;

template <typename Real>
__device__ inline Real clip(Real value) {
  return fmin(fmax(value, static_cast<Real>(LOWEST)), static_cast<Real>(HIGHEST));
}

// The code of any value under any scale: the definition that the quick way must match.
template <typename Real>
__device__ inline uint32_t encode_scaled(Real value, Divisor divisor, uint64_t seed,
                                         int64_t index) {
  if (divisor.scale != divisor.scale) return 0;
  const Real quotient = divisor.divide_carefully(value);
  Real whole = trunc(quotient);
  if (THE_ROUNDING == Rounding::stochastic && uniform(seed, index) < fabs(quotient - whole)) {
    whole += quotient < 0 ? -1 : 1;
  }
  whole = THE_ROUNDING == Rounding::nearest_even ? rint(quotient + divisor.zero_point)
                                                 : whole + divisor.zero_point;
  return (static_cast<int>(clip(whole)) + OFFSET) & low_bits(BITS);
}

// The quick way: four finite quotients to four packed codes, to nearest-even.
// The adder does the rounding. The last bit of 2^23 is worth 1, so adding 2^23 leaves the nearest
// integer in the low bits. SIGN_BIT makes it unsigned, and an XOR makes it signed again.
__device__ inline uint32_t encode_quotients(const float (&quotients)[4], Divisor divisor) {
  constexpr uint32_t EACH_CODE = 1 | 1 << BITS | 1 << (2 * BITS) | 1 << (3 * BITS);
  constexpr uint32_t BITS_OF_POWER = 0x4b000000;
  uint32_t sums = 0;
#pragma unroll
  for (int i = 3; i >= 0; --i) {
    float value = HAS_ZERO_POINT ? quotients[i] + divisor.zero_point : quotients[i];
    if (THE_SCALE_RULE != ScaleRule::largest) value = clip(value);
    sums = (sums << BITS) + __float_as_uint(value + (0x1p23f + SIGN_BIT));
  }
  return (sums - BITS_OF_POWER * EACH_CODE) ^ (IS_SIGNED ? SIGN_BIT * EACH_CODE : 0);
}
