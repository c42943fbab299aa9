// The fused ending of a binary layer: compare each result with its column's threshold, and store
// one bit. It takes StripWriter's place, and writes a 32nd of the bytes.
#pragma once
#include "common/hopper_results.cuh"

// -DTHRESHOLDS chooses one.
enum Thresholds { NO_THRESHOLD, ONE_FOR_ALL, PER_COLUMN };

struct BitWriter {
  static constexpr int COLS = 32;  // a strip is one word wide
  static constexpr int STRIPS = TILE_N / COLS;

  const int* thresholds;  // one for each column if THRESHOLDS == PER_COLUMN
  int threshold;          // else this one for all
  uint32_t* c;            // each row is filled up with zeros to a whole word
  int m;
  int n;
  int upcoming = 0;
  uint32_t kept[2] = {};  // of four strips in a row, each lane of a group keeps one

  // Each lane fetches one column's threshold, a strip before it is needed.
  __device__ void fetch_thresholds(int strip_col) {
    if (THRESHOLDS == PER_COLUMN) upcoming = thresholds[min(strip_col + lane_id(), n - 1)];
  }

  __device__ void begin_tile(int first_col) { fetch_thresholds(first_col); }

  template <typename PairAt>
  __device__ void write(int first_row, int first_col, int strip, int, PairAt pair_at) {
    const int fetched = upcoming;
    if (strip + 1 < STRIPS) fetch_thresholds(first_col + (strip + 1) * COLS);
    auto threshold_at = [&](int col) {
      return THRESHOLDS == PER_COLUMN ? __shfl_sync(ALL_LANES, fetched, col) : threshold;
    };

    uint32_t words[2] = {0, 0};  // for this lane's two rows
#pragma unroll
    for (int col = 0; col < COLS; col += MMA_N) {
      const int left = threshold_at(col + 2 * lane_member());
      const int right = threshold_at(col + 2 * lane_member() + 1);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int2 results = pair_at((strip * COLS + col) / 2 + 2 * half);
        if (results.x >= left) words[half] |= 1u << col;
        if (results.y >= right) words[half] |= 2u << col;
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
