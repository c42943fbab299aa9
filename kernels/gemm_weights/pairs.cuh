// Arithmetic on two 16-bit floats in one register, which is how tensor cores take their operands.
//
// Options: BFLOAT is 1 for bfloat16, which needs sm_80, and 0 for float16.
#pragma once
#include "common/real.cuh"

#if BFLOAT
#define REAL_TYPE "bf16"
#else
#define REAL_TYPE "f16"
#endif

using Pair = uint32_t;

constexpr int FRACTION_BITS = BFLOAT ? 7 : 10;
constexpr int EXPONENT_BIAS = BFLOAT ? 127 : 15;

__device__ constexpr Pair in_both_halves(uint32_t bits) { return bits * 0x10001; }

__device__ constexpr Pair power_of_two(int exponent) {
  return in_both_halves((exponent + EXPONENT_BIAS) << FRACTION_BITS);
}

constexpr Pair SIGN_BITS = 0x80008000;

// a * b + c, rounded once. It is the only arithmetic on bfloat16 that sm_80 has.
__device__ inline Pair multiply_add(Pair a, Pair b, Pair c) {
  Pair result;
  asm("fma.rn." REAL_TYPE "x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

__device__ inline Pair times(Pair a, Pair b) {
  constexpr Pair MINUS_ZERO = SIGN_BITS;
  return multiply_add(a, b, MINUS_ZERO);
}

__device__ inline Pair plus(Pair a, Pair b) { return multiply_add(b, power_of_two(0), a); }

__device__ inline Pair minus(Pair a, Pair b) {
  return multiply_add(b, power_of_two(0) | SIGN_BITS, a);
}

// The low half (0) or the high half (1), twice. It is free: arithmetic can read a register so.
__device__ inline Pair spread(Pair pair, int half) {
  Pair result;
  if (half == 0) {
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %1; mov.b32 %0, {low, low}; }"
        : "=r"(result)
        : "r"(pair));
  } else {
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %1; mov.b32 %0, {high, high}; }"
        : "=r"(result)
        : "r"(pair));
  }
  return result;
}

__device__ inline float float_of(Pair pair, int half) {
  if constexpr (BFLOAT) return __uint_as_float(half == 0 ? pair << 16 : pair & 0xffff0000);
  return convert_float16(pair >> 16 * half);
}

// Rounds to nearest even.
__device__ inline Pair pair_of(float low, float high) {
  Pair result;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn." REAL_TYPE "x2.f32 %0, %2, %1;" : "=r"(result) : "f"(low), "f"(high));
#else
  asm("{ .reg .b16 low, high;\n"
      "  cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, high}; }"
      : "=r"(result)
      : "f"(low), "f"(high));
#endif
  return result;
}
