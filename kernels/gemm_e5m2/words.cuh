// What both rungs share. They walk along K in words of four codes, and lane l of an accumulator
// sums the products whose k % 4 is l, in order. The four lanes are added at the end.
//
// Rows are filled up with zeros, which change nothing: an accumulator starts at +0, so it is never
// -0, the only value that adding +0 would alter.
#pragma once

#include "gemm_fp8/scales.cuh"

constexpr int CHUNK_WORDS = CHUNK_BYTES / 4;
constexpr int STEP_WORDS = STEP_BYTES / 4;

// Word number `word` of a row, or zero outside the matrix.
__device__ inline uint32_t load_word(const Operand& matrix, int row, int word) {
  if (!matrix.contains(row, word / CHUNK_WORDS)) return 0;
  return reinterpret_cast<const uint32_t*>(matrix.at(row, 0))[word];
}

// The words of a step that hold anything: all of them, except in the last.
__device__ inline int words_in_step(const Operand& matrix, int step) {
  return min(STEP_WORDS, matrix.chunks_per_row * CHUNK_WORDS - step * STEP_WORDS);
}

__device__ inline float value_of(uint32_t code) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<uint16_t>(code << 8)));
  return code == 0x7f ? __uint_as_float(0x7fc00000) : value;  // NumPy's NaN, bit for bit
}

// Scales and the output type are those of the other FP8 GEMMs, and apply to the finished sum.
struct Results {
  AScales a_scales;
  BScales b_scales;
  Output* c;
  int m;
  int n;

  __device__ void store(int row, int col, uint32_t code) const {
    if (row >= m || col >= n) return;
    const float value = finish(value_of(code), a_scales.at_the_end(row), b_scales.at_the_end(col));
    c[int64_t{row} * n + col] = OUTPUT::one(value);
  }
};
