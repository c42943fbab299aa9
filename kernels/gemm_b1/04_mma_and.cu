// Rung 4: rung 3 with the AND instruction, which Hopper does have.
// XOR follows from it and each row's count of ones: differ = ones - 2 * both.
#include "common/padded_tile.cuh"
#include "common/warp_tile.cuh"
#include "gemm_b1/bit_sums.cuh"

extern "C" __global__ __launch_bounds__(THREADS) void gemm_b1_mma_and(
    const uint4* a_bits, const uint4* b_bits, const int* a_ones, const int* b_ones, int* c, int m,
    int n, int k) {
  const Operand a = bit_operand(a_bits, m, k);
  const Operand b = bit_operand(b_bits, n, k);
  const Tile tile = tile_of_block(TILE, TILE, n);
  __shared__ PaddedTile<TILE> a_tile, b_tile;

  WarpTile<int> both;
  for (int step = 0; step < a.steps(); ++step) {
    a_tile.load(a, tile.row, step);
    b_tile.load(b, tile.col, step);
    __syncthreads();  // the tiles are whole before anyone reads them
    both.multiply(a_tile, b_tile, mma_and_popc);
    __syncthreads();  // everyone has read them before they are overwritten
  }

  both.for_each_inside(tile, m, n, [&](int row, int col, int count) {
    const int ones = OP != AND ? a_ones[row] + b_ones[col] : 0;
    c[int64_t{row} * n + col] = from_and(count, ones, k);
  });
}
