// Which scale an element of a row-major matrix has. Scales are row-major too.
// Needs BLOCK_ROWS and BLOCK_COLUMNS, where 0 stands for the whole axis.
#pragma once

#include "quad.cuh"

__device__ inline int64_t block_at(int64_t row, int64_t column, int64_t columns) {
  constexpr uint64_t HEIGHT = BLOCK_ROWS ? BLOCK_ROWS : 1ull << 63;
  constexpr uint64_t WIDTH = BLOCK_COLUMNS ? BLOCK_COLUMNS : 1ull << 63;
  const int64_t blocks_across = BLOCK_COLUMNS ? (columns + WIDTH - 1) / WIDTH : 1;
  return row / HEIGHT * blocks_across + column / WIDTH;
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
