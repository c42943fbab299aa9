// The largest magnitude in a group of 16-bit or 32-bit floats, without converting each of them.
#pragma once

#include "float_group.cuh"
#include "scale_rule.cuh"

struct GroupMaximum {
  uint32_t bits;    // as `magnitude_bits` gives them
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

// `loaded` is group number `group` of `values`.
__device__ inline GroupMaximum group_maximum(const FloatGroup& loaded, const VALUE* values,
                                             int64_t group) {
  const float largest = largest_magnitude(loaded);
  if (isfinite(largest)) return {__float_as_uint(largest), true};

  // This is rare, so it is a short loop. Registers cannot be indexed, so it reads memory again.
  uint32_t bits = 0;
#pragma unroll 1
  for (int i = 0; i < GROUP_ELEMENTS; ++i) {
    bits = max(bits, magnitude_bits(as_real(values[group * GROUP_ELEMENTS + i])));
  }
  return {bits, false};
}
