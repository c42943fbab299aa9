// E5M2 arithmetic from integer instructions, one value at a time, with every step in view.
// A code is s eeeee mm. Overflow, signed zeros and NaN follow IEEE 754; every NaN result is 0x7f.
// Needs TOWARD_ZERO: 1 to round toward zero, 0 for nearest-even.
#pragma once

#include "common/types.cuh"

namespace scalar {

constexpr uint32_t SIGN = 0x80;
constexpr uint32_t LARGEST = 0x7b;
constexpr uint32_t INFINITE = 0x7c;
constexpr uint32_t NOT_A_NUMBER = 0x7f;
constexpr int BIAS = 15;
constexpr int MANTISSA_BITS = 2;
constexpr int EXTRA_BITS = 3;  // kept below the mantissa until rounding: guard, round and sticky
constexpr int POINT = MANTISSA_BITS + EXTRA_BITS;

__device__ inline uint32_t magnitude(uint32_t code) { return code & ~SIGN; }

// Subnormals, whose field is 0, have the exponent of field 1 and no leading 1.
__device__ inline int exponent(uint32_t code) { return max(magnitude(code) >> MANTISSA_BITS, 1u); }

__device__ inline uint32_t significand(uint32_t code) {
  return (code & 0b11) | (magnitude(code) >= 0b100 ? 0b100 : 0);
}

// The lowest bit of the result is sticky: it is set if any bit that fell off was.
__device__ inline uint32_t shift_right_sticky(uint32_t bits, int distance) {
  distance = min(distance, 31);
  const uint32_t kept = bits >> distance;
  return kept | (kept << distance != bits);
}

// The code of bits * 2^(field - BIAS - POINT).
__device__ inline uint32_t normalise_and_round(uint32_t sign, int field, uint32_t bits) {
  if (bits == 0) return sign;

  // Normalise: move the leading 1 to just left of the point, or as near as the exponent allows.
  const int leading_one = 31 - __clz(bits);
  const int shift = max(leading_one - POINT, 1 - field);
  bits = shift >= 0 ? shift_right_sticky(bits, shift) : bits << -shift;
  field += shift;

  // Round: drop the extra bits, and go up if they are over half, or half of an odd significand.
  constexpr uint32_t HALF = 1 << (EXTRA_BITS - 1);
  const uint32_t dropped = bits % (1 << EXTRA_BITS);
  uint32_t kept = bits >> EXTRA_BITS;
  if (!TOWARD_ZERO) kept += dropped > HALF || (dropped == HALF && kept % 2 == 1);

  // The leading 1, and any carry from rounding, add to the exponent field.
  const uint32_t code = ((field - 1) << MANTISSA_BITS) + kept;
  return sign | min(code, TOWARD_ZERO ? LARGEST : INFINITE);
}

__device__ inline uint32_t add_codes(uint32_t a, uint32_t b) {
  const uint32_t large = magnitude(a) >= magnitude(b) ? a : b;
  const uint32_t small = magnitude(a) >= magnitude(b) ? b : a;
  const bool cancels = (a ^ b) == SIGN;
  if (magnitude(large) > INFINITE) return NOT_A_NUMBER;
  if (magnitude(large) == INFINITE) return cancels ? NOT_A_NUMBER : large;
  if (cancels) return 0;

  // Align: shift the smaller value until both have the larger one's exponent.
  const uint32_t large_bits = significand(large) << EXTRA_BITS;
  const uint32_t small_bits =
      shift_right_sticky(significand(small) << EXTRA_BITS, exponent(large) - exponent(small));

  // Add: significands have no sign of their own, so opposite signs call for a subtraction.
  const uint32_t sum = (a ^ b) & SIGN ? large_bits - small_bits : large_bits + small_bits;
  return normalise_and_round(large & SIGN, exponent(large), sum);
}

__device__ inline uint32_t multiply_codes(uint32_t a, uint32_t b) {
  const uint32_t sign = (a ^ b) & SIGN;
  const uint32_t large = max(magnitude(a), magnitude(b));
  const uint32_t small = min(magnitude(a), magnitude(b));
  if (large > INFINITE) return NOT_A_NUMBER;
  if (large == INFINITE) return small == 0 ? NOT_A_NUMBER : sign | INFINITE;

  const uint32_t product = (significand(a) * significand(b)) << (POINT - 2 * MANTISSA_BITS);
  return normalise_and_round(sign, exponent(a) + exponent(b) - BIAS, product);
}

// Words hold four codes, with lane 0 in the lowest byte.
__device__ inline uint32_t lane(uint32_t word, int index) { return (word >> (8 * index)) & 0xff; }

__device__ inline uint32_t add(uint32_t a, uint32_t b) {
  uint32_t sums = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) sums |= add_codes(lane(a, i), lane(b, i)) << (8 * i);
  return sums;
}

__device__ inline uint32_t multiply(uint32_t a, uint32_t b) {
  uint32_t products = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) products |= multiply_codes(lane(a, i), lane(b, i)) << (8 * i);
  return products;
}

// Not fused: the product is rounded, and then the sum.
__device__ inline uint32_t multiply_add(uint32_t a, uint32_t b, uint32_t c) {
  return add(multiply(a, b), c);
}

// The code of (lane 0 + lane 1) + (lane 2 + lane 3).
__device__ inline uint32_t sum_lanes(uint32_t word) {
  const uint32_t low_pair = add_codes(lane(word, 0), lane(word, 1));
  const uint32_t high_pair = add_codes(lane(word, 2), lane(word, 3));
  return add_codes(low_pair, high_pair);
}

}  // namespace scalar
