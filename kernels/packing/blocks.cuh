// Which scale an element of a row-major matrix has. Scales are row-major too.
// Needs BLOCK_ROWS and BLOCK_COLUMNS, where 0 stands for the whole axis.
#pragma once

#include "quad.cuh"

constexpr uint64_t HEIGHT = BLOCK_ROWS ? BLOCK_ROWS : 1ull << 63;
constexpr uint64_t WIDTH = BLOCK_COLUMNS ? BLOCK_COLUMNS : 1ull << 63;

__device__ inline int64_t blocks_across(int64_t columns) {
  return BLOCK_COLUMNS ? (columns + WIDTH - 1) / WIDTH : 1;
}

__device__ inline int64_t block_at(int64_t row, int64_t column, int64_t columns) {
  return row / HEIGHT * blocks_across(columns) + column / WIDTH;
}

// How many elements a block has. The last one along an axis may be short.
__device__ inline uint64_t block_size(int64_t block, int64_t rows, int64_t columns) {
  const uint64_t rows_left = rows - block / blocks_across(columns) * HEIGHT;
  const uint64_t columns_left = columns - block % blocks_across(columns) * WIDTH;
  return (rows_left < HEIGHT ? rows_left : HEIGHT) * (columns_left < WIDTH ? columns_left : WIDTH);
}

// The block of each element of a quad that starts inside the matrix. Elements past the matrix's
// end count as part of the last block. QUADS_ARE_WHOLE promises that no quad spans two blocks.
__device__ inline Quad<int64_t> blocks_of_quad(int64_t quad, int64_t count, int64_t columns) {
  Quad<int64_t> blocks;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const uint64_t index = QUADS_ARE_WHOLE ? 4 * quad : min(4 * quad + i, count - 1);
    const uint64_t row = index / columns;
    blocks.values[i] = block_at(row, index - row * columns, columns);
  }
  return blocks;
}
