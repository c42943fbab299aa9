// How the mma.sync rungs share out a 128 x 128 tile: 8 warps, each with 4 x 4 MMAs (64 x 32).
#pragma once
#include "common/gemm_operand.cuh"
#include "common/mma.cuh"

constexpr int TILE = 128;
constexpr int THREADS = 256;

template <typename Sum>
struct WarpTile {
  static constexpr int MMAS = 4;  // along each side

  Sum sums[MMAS][MMAS][4] = {};

  __device__ static int first_row() { return threadIdx.x / WARP_SIZE / 4 * MMAS * MMA_M; }
  __device__ static int first_col() { return threadIdx.x / WARP_SIZE % 4 * MMAS * MMA_N; }

  // Adds one step's products. Each fragment is read once and used by four MMAs.
  template <typename SharedTile, typename Mma>
  __device__ void multiply(const SharedTile& a_tile, const SharedTile& b_tile, Mma mma) {
#pragma unroll
    for (int slice = 0; slice < STEP_BYTES / MMA_K_BYTES; ++slice) {
      uint32_t b[MMAS][2];
      b_tile.read_b(b[0], b[1], first_col(), slice);
      b_tile.read_b(b[2], b[3], first_col() + 2 * MMA_N, slice);
#pragma unroll
      for (int i = 0; i < MMAS; ++i) {
        uint32_t a[4];
        a_tile.read_a(a, first_row() + i * MMA_M, slice);
#pragma unroll
        for (int j = 0; j < MMAS; ++j) {
          mma(sums[i][j], a, b[j]);
        }
      }
    }
  }

  __device__ Sum& at(int index) { return sums[index / 4 / MMAS][index / 4 % MMAS][index % 4]; }

  // Calls visit(row, col, sum, index) for each of this lane's 64 sums.
  template <typename Visit>
  __device__ void for_each(Tile tile, Visit visit) {
#pragma unroll
    for (int index = 0; index < MMAS * MMAS * 4; ++index) {
      const int row = first_row() + index / 4 / MMAS * MMA_M + lane_group() + index % 4 / 2 * 8;
      const int col = first_col() + index / 4 % MMAS * MMA_N + 2 * lane_member() + index % 2;
      visit(tile.row + row, tile.col + col, at(index), index);
    }
  }

  // Calls visit(row, col, sum) for those that lie inside C.
  template <typename Visit>
  __device__ void for_each_inside(Tile tile, int m, int n, Visit visit) {
    for_each(tile, [&](int row, int col, Sum sum, int) {
      if (row < m && col < n) visit(row, col, sum);
    });
  }
};
