// Rung 1: one thread for each result, straight from global memory.
// One XOR and one popcount do the work of 32 multiply-adds. But each thread reads two whole rows,
// and neighbouring lanes read different rows of B, so the loads set the pace.
#include "gemm_b1/bit_sums.cuh"

constexpr int TILE = 16;

extern "C" __global__ __launch_bounds__(TILE * TILE) void gemm_b1_naive(
    const uint4* a_bits, const uint4* b_bits, const int* a_ones, const int* b_ones, int* c, int m,
    int n, int k) {
  const Operand a = bit_operand(a_bits, m, k);
  const Operand b = bit_operand(b_bits, n, k);
  const Tile tile = tile_of_block(TILE, TILE, n);
  const int row = tile.row + threadIdx.x / TILE;
  const int col = tile.col + threadIdx.x % TILE;
  if (row >= m || col >= n) return;

  int count = 0;
  for (int chunk = 0; chunk < a.chunks_per_row; ++chunk) {
    count += count_combined(*a.at(row, chunk), *b.at(col, chunk));
  }
  c[int64_t{row} * n + col] = from_combined(count, k);
}
