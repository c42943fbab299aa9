// Rung 3: tensor cores do the XOR and the popcount.
// One mma.sync m16n8k256 stands for 1,024 of rung 2's popcounts. sm_75 to sm_89 have it in
// hardware. Hopper does not: read the SASS to see what the assembler builds in its place.
#include "common/padded_tile.cuh"
#include "common/warp_tile.cuh"
#include "gemm_b1/bit_sums.cuh"

extern "C" __global__ __launch_bounds__(THREADS) void gemm_b1_mma_xor(
    const uint4* a_bits, const uint4* b_bits, const int* a_ones, const int* b_ones, int* c, int m,
    int n, int k) {
  const Operand a = bit_operand(a_bits, m, k);
  const Operand b = bit_operand(b_bits, n, k);
  const Tile tile = tile_of_block(TILE, TILE, n);
  __shared__ PaddedTile<TILE> a_tile, b_tile;

  WarpTile<int> differ;
  for (int step = 0; step < a.steps(); ++step) {
    a_tile.load(a, tile.row, step);
    b_tile.load(b, tile.col, step);
    __syncthreads();  // the tiles are whole before anyone reads them
    differ.multiply(a_tile, b_tile, mma_xor_popc);
    __syncthreads();  // everyone has read them before they are overwritten
  }

  differ.for_each_inside(tile, m, n, [&](int row, int col, int count) {
    const int ones = OP == AND ? a_ones[row] + b_ones[col] : 0;
    c[int64_t{row} * n + col] = from_xor(count, ones, k);
  });
}
