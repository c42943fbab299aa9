// Where the reordering puts a code, and what it makes of it. reordered.cuh describes the order, and
// labkit/ops/gemm/weights/order.py has it as a layout.
//
// Options: CODE_OFFSET is added to an integer, so that the reordered code is never negative.
// FP6 becomes E4M3 by moving its fields, which makes its value 2^WIDENING_SHIFT too small.
#pragma once
#include "gemm_weights/reordered.cuh"
#include "gemm_weights/stored.cuh"

constexpr int PADDED_COLUMNS = 128;  // K is filled up to a multiple of this
constexpr int CHUNK_WORDS = sizeof(ChunkCodes) / 4;

__device__ inline int chunks_per_panel(int k) {
  return ceil_div(k, PADDED_COLUMNS) * (PADDED_COLUMNS / CHUNK_COLUMNS);
}

// The row in its panel, and the first column in its chunk, of a thread's pair.
__device__ inline int row_of_pair(int thread, int pair) { return thread / 4 * 2 + pair % 2; }
__device__ inline int column_of_pair(int thread, int pair) { return pair / 2 * 8 + thread % 4 * 2; }

// The reordered code of any weight.
__device__ inline uint32_t reordered_code(const ChunkCodes* codes, int k, int row, int column) {
  const ChunkCodes& chunk =
      codes[int64_t{row / PANEL_ROWS} * chunks_per_panel(k) + column / CHUNK_COLUMNS];
  const int thread = row % PANEL_ROWS / 2 * 4 + column % 8 / 2;
  const int pair = column % CHUNK_COLUMNS / 8 * 2 + row % 2;
  const int word = pair / PAIRS_PER_WORD;
  const uint32_t bits = chunk.pieces[word / PIECE_WORDS][thread].at[word % PIECE_WORDS];
  return bits >> (pair % PAIRS_PER_WORD * CODE_BITS + column % 2 * 16) & low_bits(CODE_BITS);
}

// From the stored code in the lowest bits of a word to the reordered one, and back.
#if EXPONENT_BITS
constexpr int FIELD_SHIFT = BITS == 6 ? 3 - MANTISSA_BITS : 0;
constexpr int WIDENING_SHIFT = BITS == 6 ? 7 - BIAS : 0;

__device__ inline uint32_t widen_code(uint32_t word) {
  const uint32_t sign = word >> (BITS - 1) & 1;
  return sign << (CODE_BITS - 1) | (word & low_bits(BITS - 1)) << FIELD_SHIFT;
}

__device__ inline uint32_t narrow_code(uint32_t code) {
  const uint32_t sign = code >> (CODE_BITS - 1);
  return sign << (BITS - 1) | (code >> FIELD_SHIFT & low_bits(BITS - 1));
}
#else
constexpr int WIDENING_SHIFT = 0;

__device__ inline uint32_t widen_code(uint32_t word) {
  return integer_in<BITS, IS_SIGNED>(word) + CODE_OFFSET;
}

__device__ inline uint32_t narrow_code(uint32_t code) {
  return (code - CODE_OFFSET) & low_bits(BITS);
}
#endif
