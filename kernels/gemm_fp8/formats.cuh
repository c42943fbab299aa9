// The types at the two ends of an FP8 GEMM.
//
// Options: A_FORMAT and B_FORMAT (e4m3 or e5m2), and OUTPUT (Float32, Float16 or BFloat16).
#pragma once
#include "common/gemm_operand.cuh"

enum Fp8Format { e4m3, e5m2 };

__device__ inline Operand fp8_operand(const uint4* chunks, int rows, int k) {
  return {chunks, rows, ceil_div(k, CHUNK_BYTES)};
}

// An output type rounds one result, or two neighbours at once.
struct Float32 {
  using Element = float;
  using Pair = float2;
  __device__ static Pair pair(float low, float high) { return {low, high}; }
  __device__ static float one(float value) { return value; }
};

struct Float16 {
  using Element = uint16_t;
  using Pair = uint32_t;
  __device__ static uint16_t one(float value) {
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
  }
  __device__ static Pair pair(float low, float high) {
    uint32_t bits;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    return bits;
  }
};

struct BFloat16 {
  using Element = uint16_t;
  using Pair = uint32_t;
  // The upper half of a float, rounded to nearest even. sm_75 has no instruction for it.
  __device__ static uint16_t one(float value) {
    const uint32_t bits = __float_as_uint(value);
    const uint16_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return value != value ? 0x7fff : rounded;
  }
  __device__ static Pair pair(float low, float high) {
    uint32_t bits;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    return bits;
  }
};

using Output = OUTPUT::Element;
