// E5M2 arithmetic on four lanes at once, with no branch. The results are those of e5m2_scalar.cuh.
// An E5M2 value is the top byte of a half, so the half2 unit aligns, adds and normalises two lanes
// an instruction. What is left for us is to round the low byte away.
// Needs TOWARD_ZERO: 1 to round toward zero, 0 for nearest-even.
#pragma once

#include "common/types.cuh"

namespace vectorized {

using Pair = uint32_t;  // two halves

constexpr Pair EACH_HALF = 0x00010001;
constexpr Pair TOP_BYTES = 0xff00 * EACH_HALF;
constexpr Pair MAGNITUDES = 0x7fff * EACH_HALF;
constexpr Pair INFINITIES = 0x7c00 * EACH_HALF;

#define PAIR_INSTRUCTION(name, instruction)                          \
  __device__ inline Pair name(Pair a, Pair b) {                      \
    Pair result;                                                     \
    asm(instruction " %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b)); \
    return result;                                                   \
  }
PAIR_INSTRUCTION(half_add, "add.rn.f16x2")
PAIR_INSTRUCTION(half_multiply, "mul.rn.f16x2")
// Comparisons give 0xffff in each half where they hold.
PAIR_INSTRUCTION(where_equal, "set.eq.u32.f16x2")
PAIR_INSTRUCTION(where_less, "set.lt.u32.f16x2")
PAIR_INSTRUCTION(where_either_is_nan, "set.nan.u32.f16x2")
#undef PAIR_INSTRUCTION

// The half unit has rounded once already. That does no harm here: a half's 11 bits are more than
// twice E5M2's 3, so the first rounding cannot make a tie.
__device__ inline Pair round_to_nearest(Pair halves) {
  // Adding 0x7f carries into the top byte if the low byte is over half. An odd top byte
  // tips an exact half over, by setting the lowest bit.
  const Pair is_odd = (halves >> 8) & EACH_HALF;
  const Pair carried = (halves | is_odd) + 0x7f * EACH_HALF;
  // The unit's NaN is 0x7fff, which has just become 0x807e. Inverting restores its top byte.
  return (carried ^ where_either_is_nan(halves, halves)) & TOP_BYTES;
}

// Here the first rounding does harm, where it went away from zero and landed on an E5M2 value:
// in an overflow, and in the lanes of `went_up`. Step back by one bit there, then cut.
__device__ inline Pair round_toward_zero(Pair halves, Pair a, Pair b, Pair went_up) {
  const Pair were_finite = where_equal(half_multiply(a, 0), half_multiply(b, 0));
  const Pair is_infinite = where_equal(halves & MAGNITUDES, INFINITIES);
  return (halves - (were_finite & (is_infinite | went_up) & EACH_HALF)) & TOP_BYTES;
}

__device__ inline Pair add_pairs(Pair a, Pair b) {
  const Pair sum = half_add(a, b);
  if (!TOWARD_ZERO) return round_to_nearest(sum);
  // 1 - 0.0001 is 1 as a half, but must become 0.875: the small value vanished, against the sign.
  const Pair one_vanished = where_equal(sum, a) | where_equal(sum, b);
  const Pair signs_differ = where_less(half_multiply(a, b), 0);
  return round_toward_zero(sum, a, b, one_vanished & signs_differ);
}

// A product has 6 significant bits, so the half is exact wherever that matters.
__device__ inline Pair multiply_pairs(Pair a, Pair b) {
  const Pair product = half_multiply(a, b);
  return TOWARD_ZERO ? round_toward_zero(product, a, b, 0) : round_to_nearest(product);
}

// The four lanes of a word, as halves. A loop keeps them so, and narrows once at its end.
struct alignas(8) Lanes {
  Pair even;  // lanes 0 and 2
  Pair odd;   // lanes 1 and 3
};

__device__ inline Lanes widen(uint32_t word) { return {(word << 8) & TOP_BYTES, word & TOP_BYTES}; }
__device__ inline uint32_t narrow(Lanes lanes) { return (lanes.even >> 8) | lanes.odd; }

__device__ inline Lanes add(Lanes a, Lanes b) {
  return {add_pairs(a.even, b.even), add_pairs(a.odd, b.odd)};
}

__device__ inline Lanes multiply(Lanes a, Lanes b) {
  return {multiply_pairs(a.even, b.even), multiply_pairs(a.odd, b.odd)};
}

// Not fused: the product is rounded, and then the sum.
__device__ inline Lanes multiply_add(Lanes a, Lanes b, Lanes c) { return add(multiply(a, b), c); }

// The code of (lane 0 + lane 1) + (lane 2 + lane 3).
__device__ inline uint32_t sum_lanes(Lanes lanes) {
  const Pair pair_sums = add_pairs(lanes.even, lanes.odd);
  return (add_pairs(pair_sums, pair_sums >> 16) >> 8) & 0xff;
}

}  // namespace vectorized
