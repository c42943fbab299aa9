// Rung 4: the same tile as rung 2, stored swizzled.
// XORing the row into the column spreads a column over all the banks, as rung 3 does, but wastes
// no memory and leaves every row aligned.

#include "transpose/element.cuh"

constexpr int TILE = 32;
constexpr int WARPS = 8;

// The shared tile's layout, Sw<5,0,5> o (32,32):(32,1).
__device__ int offset(int row, int column) { return row * TILE + (column ^ row); }

extern "C" __global__ void transpose_swizzled(const Element* __restrict__ source,
                                              Element* __restrict__ target, int64_t rows,
                                              int64_t columns, int64_t row_stride,
                                              int64_t column_stride) {
  __shared__ Element tile[TILE * TILE];
  const Corner corner = tile_corner(rows, TILE);
  const int lane = threadIdx.x % WARP_SIZE, warp = threadIdx.x / WARP_SIZE;

  // Source to tile: the lanes walk along a row.
#pragma unroll
  for (int step = 0; step < TILE; step += WARPS) {
    const int64_t row = corner.row + step + warp, column = corner.column + lane;
    if (row < rows && column < columns) {
      tile[offset(step + warp, lane)] = source[row * row_stride + column * column_stride];
    }
  }

  __syncthreads();  // a column holds elements that other warps wrote

  // Tile to target: the lanes walk down a column, which is along a row of the target.
#pragma unroll
  for (int step = 0; step < TILE; step += WARPS) {
    const int64_t row = corner.row + lane, column = corner.column + step + warp;
    if (row < rows && column < columns) {
      target[column * rows + row] = tile[offset(lane, step + warp)];
    }
  }
}
