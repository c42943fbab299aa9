// What a scale is chosen from: a block's extremes and, for ternary, the sum of its magnitudes.
// Both are integers, so threads can combine their parts in any order and get the same bits.
// Needs SCALE_RULE, IS_INTEGER and the format.
#pragma once

#if IS_INTEGER
#include "scaled_integer.cuh"
#else
#include "scaled_float.cuh"
#endif

constexpr uint32_t FLOAT_NAN_BITS = 0x7fc00000;
constexpr int SIDES = HAS_ZERO_POINT ? 2 : 1;

// Largest magnitudes as the bits of floats, which order as the floats do: one for all the values,
// or one above zero and one below.
struct Extremes {
  uint32_t bits[SIDES];
};

// Magnitudes added up, in the units of `units_per_one`.
struct Sum {
  unsigned long long units;
};

// Infinity and NaN are left out if the format has a code for them. If not, they poison the block.
template <typename Real>
__device__ inline uint32_t magnitude_bits(Real value) {
  if (!isfinite(value)) return KEEPS_SPECIALS ? 0 : FLOAT_NAN_BITS;
  constexpr Real FLOAT_MAX = 0x1.fffffep127;
  return __float_as_uint(fmin(fabs(value), FLOAT_MAX));
}

template <typename Real>
__device__ inline Extremes extremes_of(Real value) {
  Extremes extremes;
#pragma unroll
  for (int side = 0; side < SIDES; ++side) {
    extremes.bits[side] = SIDES == 1 || side == (value < 0) ? magnitude_bits(value) : 0;
  }
  return extremes;
}

// The power of two that makes the block's largest magnitude a 31-bit integer.
__device__ inline float units_per_one(Extremes extremes) {
  return __uint_as_float((284 - max(extremes.bits[0] >> 23, 31u)) << 23);
}

__device__ inline Sum sum_of(float value, float units_per_one) {
  return {__float2uint_rn(fabsf(value) * units_per_one)};
}

__device__ inline Extremes combine(Extremes one, Extremes other) {
#pragma unroll
  for (int side = 0; side < SIDES; ++side) one.bits[side] = max(one.bits[side], other.bits[side]);
  return one;
}

__device__ inline Sum combine(Sum one, Sum other) { return {one.units + other.units}; }

// Another lane's total. `fetch` is a shuffle of one word.
template <typename Fetch>
__device__ inline Extremes shuffled(Extremes own, Fetch fetch) {
#pragma unroll
  for (int side = 0; side < SIDES; ++side) own.bits[side] = fetch(own.bits[side]);
  return own;
}

template <typename Fetch>
__device__ inline Sum shuffled(Sum own, Fetch fetch) {
  const uint64_t high = fetch(own.units >> 32);
  return {high << 32 | fetch(own.units)};
}
