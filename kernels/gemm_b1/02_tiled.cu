// Rung 2: the block shares its rows through shared memory.
// Rung 1 fetches a row again for every result. Here it is fetched once for 64, and the popcount
// unit becomes the limit.
#include "common/padded_tile.cuh"
#include "common/thread_tile.cuh"
#include "gemm_b1/bit_sums.cuh"

extern "C" __global__ __launch_bounds__(THREADS) void gemm_b1_tiled(
    const uint4* a_bits, const uint4* b_bits, const int* a_ones, const int* b_ones, int* c, int m,
    int n, int k) {
  const Operand a = bit_operand(a_bits, m, k);
  const Operand b = bit_operand(b_bits, n, k);
  const Tile tile = tile_of_block(TILE, TILE, n);
  __shared__ PaddedTile<TILE> a_tile, b_tile;

  int counts[PER_THREAD][PER_THREAD] = {};
  for (int step = 0; step < a.steps(); ++step) {
    a_tile.load(a, tile.row, step);
    b_tile.load(b, tile.col, step);
    __syncthreads();  // the tiles are whole before anyone reads them
    for (int chunk = 0; chunk < STEP_CHUNKS; ++chunk) {
      for_each_result([&](int i, int j) {
        const uint4 a_chunk = a_tile.chunks[thread_row(i)][chunk];
        const uint4 b_chunk = b_tile.chunks[thread_col(j)][chunk];
        counts[i][j] += count_combined(a_chunk, b_chunk);
      });
    }
    __syncthreads();  // everyone has read them before they are overwritten
  }

  for_each_result([&](int i, int j) {
    const int row = tile.row + thread_row(i);
    const int col = tile.col + thread_col(j);
    if (row < m && col < n) {
      c[int64_t{row} * n + col] = from_combined(counts[i][j], k);
    }
  });
}
