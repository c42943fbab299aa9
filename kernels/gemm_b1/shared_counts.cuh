// Row counts made by idle warps while the GEMM runs, instead of by a kernel before it.
//
// `words` holds a count for each row of A, then for each row of B, then the last ticket handed out.
// All start as -1. Warps from every block draw tickets for batches of rows until none are left.
// Since no row belongs to any one block, a block that has not started yet holds up no one.
// If a kernel has made the counts after all, there are no `rows_left` and no tickets.
#pragma once
#include "gemm_b1/bit_sums.cuh"
#include "gemm_b1/keep_in_l2.cuh"

// A lane's share of a tile's counts: one row and one column in 32.
struct TileOnes {
  int rows[TILE_M / WARP_SIZE];
  int cols[TILE_N / WARP_SIZE];
};

struct SharedCounts {
  static constexpr int LANES_PER_ROW = 8;
  static constexpr int ROWS_PER_TICKET = WARP_SIZE / LANES_PER_ROW;

  volatile int* words;
  Operand a;
  Operand b;
  bool rows_left;

  // A warp that has to wait helps to count meanwhile. Thresholds leave it fewer registers.
  __device__ TileOnes wait_for(Tile tile) {
    while (true) {
      TileOnes ones;
      const bool has_rows = fetch(ones.rows, words, tile.row, a.rows);
      const bool has_cols = fetch(ones.cols, words + a.rows, tile.col, b.rows);
      if (__all_sync(ALL_LANES, has_rows && has_cols)) return ones;
      if (rows_left) count_some_rows<FUSED ? 3 : 4>();
    }
  }

  // Rows past the operand's end get 0; their results are never stored.
  template <int Count>
  __device__ static bool fetch(int (&ones)[Count], volatile int* counts, int first, int rows) {
    const int row = first + lane_id();
    int least = 0;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      ones[i] = i * WARP_SIZE < rows - row ? (counts + row)[i * WARP_SIZE] : 0;
      least = min(least, ones[i]);
    }
    return least >= 0;
  }

  __device__ int draw_ticket() const {
    int ticket = 0;
    if (lane_id() == 0) ticket = atomicAdd(const_cast<int*>(words + a.rows + b.rows), 1) + 1;
    return __shfl_sync(ALL_LANES, ticket, 0);
  }

  // The order in which the tiles need the rows: A's first band, all of B, the rest of A.
  __device__ int row_in_turn(int turn) const {
    const int band = min(a.rows, BAND_ROWS);
    if (turn < band) return turn;
    return turn < band + b.rows ? turn - band + a.rows : turn - b.rows;
  }

  template <int LoadsInFlight = 4>
  __device__ void count_some_rows() {
    const int m = a.rows;
    const int length = a.chunks_per_row;
    const int first_turn = draw_ticket() * ROWS_PER_TICKET;
    rows_left = first_turn < m + b.rows;
    if (!rows_left) return;

    // Lanes past the last row count it again, and store the same number.
    const int row = row_in_turn(min(first_turn + lane_id() / LANES_PER_ROW, m + b.rows - 1));
    const uint4* chunks = row < m ? a.at(row, 0) : b.at(row - m, 0);
    // Counting reads all of B early on, which is the moment to mark it.
    const bool keep = row >= m && keeps_row(row - m, length, m);
    int ones = 0;
#pragma unroll 1
    for (int first = lane_id() % LANES_PER_ROW; first < length;
         first += LoadsInFlight * LANES_PER_ROW) {
      uint4 bits[LoadsInFlight] = {};
#pragma unroll
      for (int i = 0; i < LoadsInFlight; ++i) {
        const int chunk = first + i * LANES_PER_ROW;
        if (chunk < length) bits[i] = keep ? load_and_keep(chunks + chunk) : __ldcg(chunks + chunk);
      }
#pragma unroll
      for (int i = 0; i < LoadsInFlight; ++i) ones += count_ones(bits[i]);
    }
    for (int distance = LANES_PER_ROW / 2; distance > 0; distance /= 2) {
      ones += __shfl_xor_sync(ALL_LANES, ones, distance);
    }
    if (lane_id() % LANES_PER_ROW == 0) words[row] = ones;
  }
};
