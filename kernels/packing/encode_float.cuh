// From a number to the code of a minifloat, rounded once. labkit/formats/rounding.py is its twin.
// Needs the format (see float_format.cuh), ROUNDING and SATURATE.
#pragma once

#include "float_format.cuh"
#include "rounding.cuh"

// The exponent of a positive normal number, and a number from its exponent.
__device__ inline int exponent_of(float value) { return (__float_as_int(value) >> 23) - 127; }
__device__ inline int exponent_of(double value) { return (__double2hiint(value) >> 20) - 1023; }

template <typename Real>
__device__ inline Real power_of_two(int exponent) {
  if constexpr (sizeof(Real) == 4) return __int_as_float((exponent + 127) << 23);
  else return __hiloint2double((exponent + 1023) << 20, 0);
}

__device__ inline uint32_t sign_of(float value) { return __float_as_uint(value) >> 31; }
__device__ inline uint32_t sign_of(double value) { return __double2hiint(value) < 0; }

template <typename Real>
__device__ inline uint32_t encode_float(Real value, uint64_t seed, int64_t index) {
  // E8M0 reaches past float's normal range at both ends.
  if constexpr (!IS_SIGNED && sizeof(Real) == 4) {
    return encode_float<double>(value, seed, index);
  } else {
    // Everything past the next power of two overflows alike. fmin drops NaN, until the end.
    const Real magnitude = fmin(fabs(value), power_of_two<Real>(MAX_EXPONENT + 1));

    // Between two powers of two the codes are evenly spaced. Count in steps of that spacing.
    const int exponent = exponent_of(fmax(magnitude, power_of_two<Real>(MIN_EXPONENT)));
    const Real steps = magnitude * power_of_two<Real>(MANTISSA_BITS - exponent);
    int whole_steps = THE_ROUNDING == Rounding::nearest_even ? rint(steps) : steps;
    if (THE_ROUNDING == Rounding::stochastic) {
      whole_steps += uniform(seed, index) < steps - whole_steps;
    }

    // The leading 1 of a normal value, and a carry out of the mantissa, add to the exponent field.
    int code = (exponent + BIAS - 1) * (1 << MANTISSA_BITS) + whole_steps;

    const bool stays_finite = SATURATE || (THE_ROUNDING == Rounding::toward_zero && !isinf(value));
    code = min(code, stays_finite ? MAX_CODE : OVERFLOW_CODE);
    if (value != value) code = NAN_CODE;
    if (IS_SIGNED) return code | (sign_of(value) << SIGN_POSITION);
    return (SATURATE ? value < 0 : value <= 0) ? NAN_CODE : max(code, 0);
  }
}
