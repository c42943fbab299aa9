// The summary of a group of 16-bit or 32-bit floats. Its extremes need no conversions.
#pragma once

#include "float_group.cuh"
#include "summary.cuh"

struct GroupExtremes {
  Extremes extremes;
  bool all_finite;  // whether the group has neither infinity nor NaN
};

// Shift a value to the top of a word and its sign off the end. What is left orders as the
// magnitudes do, with infinity and NaN above all the rest.
__device__ inline float largest_magnitude(const FloatGroup& group) {
  uint32_t largest = 0;
#pragma unroll
  for (const uint32_t word : group.words) {
    largest = max(largest, word << 1);
    if (VALUES_PER_WORD == 2) largest = max(largest, word << 17);
  }
  return value_in<VALUE>(largest >> 1, VALUES_PER_WORD - 1);
}

// As signed integers, the greatest word is the largest float above zero. As unsigned ones, the sign
// puts the floats below zero on top. Infinity and NaN win on their own side.
__device__ inline Extremes extremes_by_side(const FloatGroup& group) {
  constexpr uint32_t SIGN = 0x80000000;
  int32_t above = 0;
  uint32_t below = SIGN;
#pragma unroll
  for (const uint32_t word : group.words) {
#pragma unroll
    for (int half = 0; half < VALUES_PER_WORD; ++half) {
      above = max(above, static_cast<int32_t>(word << (16 * half)));
      below = max(below, word << (16 * half));
    }
  }
  Extremes extremes;
  extremes.bits[0] = __float_as_uint(value_in<VALUE>(above, VALUES_PER_WORD - 1));
  extremes.bits[SIDES - 1] = __float_as_uint(value_in<VALUE>(below - SIGN, VALUES_PER_WORD - 1));
  return extremes;
}

// `loaded` is group number `group` of `values`.
__device__ inline GroupExtremes group_extremes(const FloatGroup& loaded, const VALUE* values,
                                               int64_t group) {
  Extremes extremes =
      SIDES == 2 ? extremes_by_side(loaded) : Extremes{__float_as_uint(largest_magnitude(loaded))};
  const uint32_t largest = max(extremes.bits[0], extremes.bits[SIDES - 1]);
  if (isfinite(__uint_as_float(largest))) return {extremes, true};
  if (!KEEPS_SPECIALS) return {{FLOAT_NAN_BITS}, false};

  // This is rare, so it is a short loop. Registers cannot be indexed, so it reads memory again.
  extremes = {};
#pragma unroll 1
  for (int i = 0; i < GROUP_ELEMENTS; ++i) {
    extremes = combine(extremes, extremes_of(as_real(values[group * GROUP_ELEMENTS + i])));
  }
  return {extremes, false};
}

__device__ inline Sum group_sum(const FloatGroup& loaded, float units_per_one) {
  Sum sum = {};
#pragma unroll
  for (int i = 0; i < GROUP_ELEMENTS; ++i) {
    sum = combine(sum, sum_of(value_at(loaded, i), units_per_one));
  }
  return sum;
}
