// From a word of packed codes to pairs of 16-bit floats, in a few logic instructions.
//
// The two codes of a pair lie 16 bits apart, so that one mask takes both. With 4-bit codes:
//
//   bit    31                16 15                 0
//   pair   [ 3 ][ 2 ][ 1 ][ 0 ] [ 3 ][ 2 ][ 1 ][ 0 ]
//          the second elements   the first elements
//
// Options: CODE_BITS (2, 4 or 8), and CODES (INTEGER, E2M1, E4M3 or E5M2).
#pragma once
#include "gemm_weights/pairs.cuh"

enum class Codes { INTEGER, E2M1, E4M3, E5M2 };
constexpr Codes KIND = Codes::CODES;

constexpr int PAIRS_PER_WORD = 16 / CODE_BITS;

// A float's code is moved into a wider float as it is, so its exponent keeps the smaller bias. The
// result is 2^CODE_SHIFT too small, which a scale makes up for at no cost.
constexpr int CODE_SHIFT = KIND == Codes::E2M1 ? EXPONENT_BIAS - 1 : KIND == Codes::E4M3 ? 8 : 0;

// (word & mask) ^ constant. The compiler would spend an instruction on each constant.
__device__ inline uint32_t mask_and_flip(uint32_t word, uint32_t mask, uint32_t constant) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(result) : "r"(word), "r"(mask), "r"(constant));
  return result;
}

// The bits of `a` where the mask has ones, and elsewhere those of `b`.
__device__ inline uint32_t choose_bits(uint32_t mask, uint32_t a, uint32_t b) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0xe2;" : "=r"(result) : "r"(a), "r"(mask), "r"(b));
  return result;
}

// Unsigned codes minus `zero`, exactly.
//
// The last bit of the float16 1024 is worth 1, so a code that is written into its fraction makes
// 1024 + code. A code that lies four bits higher needs no shift: it makes 64 + code out of 64.
__device__ inline Pair integer_pair(uint32_t word, int pair, Pair zero) {
  if constexpr (CODE_BITS <= FRACTION_BITS) {
    constexpr int CODES_IN_FRACTION = CODE_BITS <= FRACTION_BITS ? FRACTION_BITS / CODE_BITS : 1;
    constexpr uint32_t MASK = in_both_halves((1 << CODE_BITS) - 1);
    const int first_bit = pair % CODES_IN_FRACTION * CODE_BITS;
    const uint32_t shifted = word >> (pair * CODE_BITS - first_bit);
    const Pair base = power_of_two(FRACTION_BITS - first_bit);
    return minus(mask_and_flip(shifted, MASK << first_bit, base), plus(base, zero));
  } else {
    // bfloat16 has room for seven bits. The eighth chooses whether 128 or 256 is taken off.
    const uint32_t shifted = word >> pair * CODE_BITS;
    const Pair low_bits = mask_and_flip(shifted, in_both_halves(0x7f), power_of_two(7));
    const Pair top_bit = mask_and_flip(shifted, in_both_halves(0x80), power_of_two(8));
    return minus(minus(low_bits, top_bit), minus(zero, power_of_two(7)));
  }
}

// The sign goes to the top, and the other three bits to where exponent and fraction meet. Pulling
// them apart takes two shifts and a choice of bits, which two pairs share: the second waits a few
// bits further down, in the gaps of the first.
__device__ inline Pair e2m1_pair(uint32_t word, int pair) {
  constexpr int LOWEST_BIT = FRACTION_BITS - 1;
  constexpr uint32_t USED_BITS = SIGN_BITS | in_both_halves(0x7 << LOWEST_BIT);
  constexpr int PARTNER = BFLOAT ? 1 : 2;  // how many codes apart the two pairs are
  const int first = pair | PARTNER;
  const int distance = LOWEST_BIT - 4 * first;
  const uint32_t magnitudes = distance >= 0 ? word << distance : word >> -distance;
  const uint32_t signs = word << (12 - 4 * first);
  const uint32_t both = choose_bits(SIGN_BITS | SIGN_BITS >> 4 * PARTNER, signs, magnitudes);
  return both << 4 * (first - pair) & USED_BITS;
}

// E5M2 is the upper byte of a float16. E4M3 is one bit further down, but for its sign.
__device__ inline Pair fp8_pair(uint32_t word, int pair) {
  uint32_t halves = word << (8 - 8 * pair) & 0xff00ff00;
  if constexpr (KIND == Codes::E4M3) {
    const uint32_t magnitudes = (halves & ~SIGN_BITS) >> 1;
    // Only NaN, with all seven bits set, carries into the exponent's top bit.
    const uint32_t nans = (magnitudes + in_both_halves(0x80)) & in_both_halves(0x4000);
    halves = (halves & SIGN_BITS) | nans | magnitudes;
  }
  if constexpr (BFLOAT) return pair_of(convert_float16(halves), convert_float16(halves >> 16));
  return halves;
}

// A pair's values, divided by 2^CODE_SHIFT. `pair` must be known when compiling.
__device__ inline Pair convert_pair(uint32_t word, int pair, Pair zero) {
  if constexpr (KIND == Codes::INTEGER) return integer_pair(word, pair, zero);
  if constexpr (KIND == Codes::E2M1) return e2m1_pair(word, pair);
  return fp8_pair(word, pair);
}
