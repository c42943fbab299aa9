// The fused ending of a binary layer: compare each result with its column's threshold, and store
// one bit. It takes StripWriter's place, and writes a 32nd of the bytes.
#pragma once
#include "common/hopper_results.cuh"

struct BitWriter {
  static constexpr int COLS = 32;  // a strip is one word wide
  static constexpr int STRIPS = TILE_N / COLS;

  const int* thresholds;  // one for each column if -DPER_COLUMN=1
  int threshold;          // else this one for all
  uint32_t* c;            // each row is filled up with zeros to a whole word
  int m;
  int n;
  int k;
  int upcoming = 0;
  uint32_t kept[2] = {};  // of four strips in a row, each lane of a group keeps one

  // Each lane fetches one column's threshold, a strip before it is needed. The caller does
  // so for a tile's first strip.
  __device__ void fetch_thresholds(int strip_col) {
    upcoming = PER_COLUMN ? __ldg(thresholds + min(strip_col + lane_id(), n - 1)) : threshold;
  }

  // A result is pair_at's part plus a part that depends on the column alone. Taking that one from
  // the threshold, in the lane that has both, leaves one number a column to pass around.
  template <typename PairAt>
  __device__ void write(int first_row, int first_col, int strip, int col_part, PairAt pair_at) {
    const uint32_t limit = uint32_t(max(-k, min(upcoming, k + 1))) - col_part;
    if (strip + 1 < STRIPS) fetch_thresholds(first_col + (strip + 1) * COLS);

    uint32_t words[2] = {0, 0};  // for this lane's two rows
#pragma unroll
    for (int col = 0; col < COLS; col += MMA_N) {
      const uint32_t left = __shfl_sync(ALL_LANES, limit, col + 2 * lane_member());
      const uint32_t right = __shfl_sync(ALL_LANES, limit, col + 2 * lane_member() + 1);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int2 parts = pair_at((strip * COLS + col) / 2 + 2 * half);
        // A part may wrap around for a huge K, but the difference cannot.
        if (int(parts.x - left) >= 0) words[half] |= 1u << col;
        if (int(parts.y - right) >= 0) words[half] |= 2u << col;
      }
    }

    // The four lanes of a group hold interleaved pairs of columns.
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      uint32_t word = words[half] << 2 * lane_member();
      word |= __shfl_xor_sync(ALL_LANES, word, 1);
      word |= __shfl_xor_sync(ALL_LANES, word, 2);
      if (lane_member() == strip % 4) kept[half] = word;
    }
    if (strip % 4 == 3 || strip == STRIPS - 1) store(first_row, first_col, strip / 4 * 4);
  }

  __device__ void store(int first_row, int first_col, int first_strip) {
    const int strip = first_strip + lane_member();
    const int col = first_col + strip * COLS;
    if (strip >= STRIPS || col >= n) return;
    const uint32_t inside = n - col < COLS ? (1u << (n - col)) - 1 : ~0u;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = first_row + lane_group() + 8 * half;
      if (row < m) c[int64_t{row} * ceil_div(n, COLS) + col / COLS] = kept[half] & inside;
    }
  }

  __device__ void finish() {}
};
