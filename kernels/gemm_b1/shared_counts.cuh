// Row counts made by idle warps while the GEMM runs, instead of by a kernel before it.
//
// `words` holds a count for each row of A, then for each row of B, then the last ticket handed out.
// All start as -1. Warps from every block draw tickets for batches of rows until none are left.
// Since no row belongs to any one block, a block that has not started yet holds up no one.
#pragma once
#include "common/hopper_results.cuh"
#include "gemm_b1/bit_sums.cuh"
#include "gemm_b1/keep_in_l2.cuh"

struct SharedCounts {
  static constexpr int LANES_PER_ROW = 8;
  static constexpr int ROWS_PER_TICKET = WARP_SIZE / LANES_PER_ROW;
  static constexpr int LOADS_IN_FLIGHT = 4;

  volatile int* words;
  int m;
  int n;

  // Fetches the counts for a warp's results. Those that are not there yet come as -1.
  __device__ void fetch(EdgeValues<int>& ones, int first_row, int first_col) const {
    wait_for_previous_kernel();  // which clears the words
    ones.load(first_row, first_col, m, n, [&](int row) { return words[row]; },
              [&](int col) { return words[m + col]; });
  }

  __device__ static bool complete(const EdgeValues<int>& ones) {
    int least = min(ones.rows[0], ones.rows[1]);
#pragma unroll
    for (int col_ones : ones.cols) least = min(least, col_ones);
    return __all_sync(ALL_LANES, least >= 0);
  }

  // Counting reads all of B early on, which is the moment to mark it, if it will be read again.
  __device__ bool keeps_b() const { return m > BAND_ROWS; }

  __device__ int draw_ticket() const {
    int ticket = 0;
    if (lane_id() == 0) ticket = atomicAdd(const_cast<int*>(words + m + n), 1) + 1;
    return __shfl_sync(ALL_LANES, ticket, 0);
  }

  // The order in which the tiles need the rows: A's first band, all of B, the rest of A.
  __device__ int row_in_turn(int turn) const {
    const int band = min(m, BAND_ROWS);
    if (turn < band) return turn;
    return turn < band + n ? turn - band + m : turn - n;
  }

  __device__ void help_count(const Operand& a, const Operand& b) const {
    const int length = a.chunks_per_row;
    wait_for_previous_kernel();
    while (true) {
      const int first_turn = draw_ticket() * ROWS_PER_TICKET;
      if (first_turn >= m + n) return;

      // Lanes past the last row count it again, and store the same number.
      const int row = row_in_turn(min(first_turn + lane_id() / LANES_PER_ROW, m + n - 1));
      const uint4* chunks = row < m ? a.at(row, 0) : b.at(row - m, 0);
      const bool keep = keeps_b() && row >= m && row - m < KEPT_CHUNKS / length;
      int ones = 0;
#pragma unroll 1
      for (int first = lane_id() % LANES_PER_ROW; first < length;
           first += LOADS_IN_FLIGHT * LANES_PER_ROW) {
        uint4 bits[LOADS_IN_FLIGHT] = {};
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; ++i) {
          const int chunk = first + i * LANES_PER_ROW;
          if (chunk < length) {
            bits[i] = keep ? load_and_keep(chunks + chunk) : __ldcg(chunks + chunk);
          }
        }
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; ++i) ones += count_ones(bits[i]);
      }
      for (int distance = LANES_PER_ROW / 2; distance > 0; distance /= 2) {
        ones += __shfl_xor_sync(ALL_LANES, ones, distance);
      }
      if (lane_id() % LANES_PER_ROW == 0) words[row] = ones;
    }
  }
};
