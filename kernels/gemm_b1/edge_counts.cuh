// Rung 6's row counts, which each consumer warp fetches for itself.
#pragma once
#include "common/pipeline/results.cuh"

// The count of ones for each row and column of a warp's results. A lane needs a quarter of the
// columns but keeps one in 32, and borrows the rest when it needs them.
struct EdgeCounts {
  int rows[2];
  int cols[TILE_N / WARP_SIZE];
  int borrowed[2];

  // Past the edge of C it reads the last row or column; those results are never stored.
  __device__ void load(const int* a_ones, const int* b_ones, int first_row, int first_col, int m,
                       int n) {
    rows[0] = a_ones[min(first_row + lane_group(), m - 1)];
    rows[1] = a_ones[min(first_row + lane_group() + 8, m - 1)];
#pragma unroll
    for (int i = 0; i < TILE_N / WARP_SIZE; ++i) {
      cols[i] = b_ones[min(first_col + i * WARP_SIZE + lane_id(), n - 1)];
    }
  }

  __device__ int row_of(int sum_index) const { return rows[sum_index / 2 % 2]; }

  // Ask for sums in order: of each four, the last two reuse what the first two borrowed.
  __device__ int col_of(int sum_index) {
    if (sum_index % 4 < 2) {
      const int group_col = sum_index / 4 * MMA_N;
      const int owner = group_col % WARP_SIZE + 2 * lane_member() + sum_index % 2;
      borrowed[sum_index % 2] = __shfl_sync(ALL_LANES, cols[group_col / WARP_SIZE], owner);
    }
    return borrowed[sum_index % 2];
  }
};
