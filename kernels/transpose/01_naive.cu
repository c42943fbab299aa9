// Rung 1: each thread moves its elements straight from the source to the target.
// A warp reads 32 neighbours, but scatters them over 32 rows, so each write is mostly wasted.

#include "transpose/element.cuh"

constexpr int TILE = 32;
constexpr int WARPS = 8;

extern "C" __global__ void transpose_naive(const Element* __restrict__ source,
                                           Element* __restrict__ target, int64_t rows,
                                           int64_t columns, int64_t row_stride,
                                           int64_t column_stride) {
  const Corner corner = tile_corner(rows, TILE);
  const int lane = threadIdx.x % WARP_SIZE, warp = threadIdx.x / WARP_SIZE;

#pragma unroll
  for (int step = 0; step < TILE; step += WARPS) {
    const int64_t row = corner.row + step + warp, column = corner.column + lane;
    if (row < rows && column < columns) {
      target[column * rows + row] = source[row * row_stride + column * column_stride];
    }
  }
}
