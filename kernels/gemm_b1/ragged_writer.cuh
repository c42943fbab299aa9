// StripWriter's stand-in for a C whose rows are not aligned for TMA.
//
// Stores that cover part of a 32-byte sector are slow, and a strip of such a row has one at each
// end. So each row is stored from the sector before its strip, `lead` columns further left:
//
//   column   -8        -lead     0                    32 - lead     32
//            | the last strip's  |            this strip's           |
//                      |<--------- stored now -------->|
//
// For the same reason tiles overlap by a sector, which the left one stores. Only at the two sides
// of C do results leave one by one.
#pragma once
#include "common/pipeline/strip_writer.cuh"

constexpr int SECTOR_COLS = 32 / sizeof(int);

struct OverlapScheduler {
  static constexpr int STRIDE = TILE_N - SECTOR_COLS;
  BandScheduler bands;

  __device__ OverlapScheduler(int m, int n, int steps)
      : bands{m, max(ceil_div(n - SECTOR_COLS, STRIDE), 1) * TILE_N, steps} {}

  template <typename Visit>
  __device__ void for_each(Visit visit) const {
    bands.for_each([&](Work work) {
      work.tile.col = uint32_t(work.tile.col) / TILE_N * STRIDE;
      visit(work);
    });
  }
};

struct RaggedWriter {
  static constexpr int COLS = 32;
  static constexpr int STRIPS = TILE_N / COLS;
  static constexpr int PITCH = SECTOR_COLS + COLS;
  static_assert(MMA_M * PITCH * sizeof(int) <= sizeof(StripBuffers), "too few strip buffers");

  StripBuffers& buffers;
  int* c;
  int m;
  int n;

  // Strips start on multiples of 8, both down and across, so this is the same for all of them.
  __device__ int lead(int row) const {
    const uint32_t start = reinterpret_cast<uint64_t>(c) / sizeof(int);
    return (start + uint32_t(row % 8) * n) % SECTOR_COLS;
  }

  __device__ int* at(int row, int col) {
    return reinterpret_cast<int*>(&buffers) + row * PITCH + SECTOR_COLS + col;
  }

  // As StripWriter::write, with no shift.
  template <typename PairAt>
  __device__ void write(int first_row, int first_col, int strip, int, PairAt pair_at) {
    __syncwarp();  // the last strip has left
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      int2* pairs = reinterpret_cast<int2*>(at(lane_group(), 2 * lane_member()) + 8 * half * PITCH);
      if (strip > 0) pairs[-SECTOR_COLS / 2] = pairs[(COLS - SECTOR_COLS) / 2];
#pragma unroll
      for (int col = 0; col < COLS; col += MMA_N) {
        pairs[col / 2] = pair_at((strip * COLS + col) / 2 + 2 * half);
      }
    }
    __syncwarp();  // this one is whole

    const int height = m - first_row;
    const int width = n - first_col - strip * COLS;  // what remains of C
    int* corner = c + int64_t{first_row} * n + first_col + strip * COLS;
    store_sectors(corner, height, width, strip == 0);
    if (strip == 0 && first_col == 0) store_singly(corner, height, 0, min(width, SECTOR_COLS));
    if (0 < width && width <= COLS) {
      store_singly(corner, height, max(width - SECTOR_COLS, strip == 0 ? 0 : -SECTOR_COLS), width);
    }
  }

  // Eight lanes take a row, and store 16 bytes each.
  __device__ void store_sectors(int* corner, int height, int width, bool starts_tile) {
    int place = lane_id() % 8 * 4;
    if (COUNT_IN_TILE) pin(place);  // counting leaves no registers to hold addresses in
#pragma unroll
    for (int i = 0; i < MMA_M / 4; ++i) {
      const int upper_row = lane_id() / 8 + i % 2 * 4;  // rows 8 apart share a lead and an address
      const int row = upper_row + i / 2 * 8;
      const int col = place - lead(upper_row);
      const int* four = at(upper_row, col) + i / 2 * 8 * PITCH;
      if (row < height && col + 4 <= width && !(starts_tile && place < SECTOR_COLS)) {
        int4* target = reinterpret_cast<int4*>(corner + int64_t{row} * n + col);
        *target = {four[0], four[1], four[2], four[3]};
      }
    }
  }

  // Up to eight columns.
  __device__ void store_singly(int* corner, int height, int first, int end) {
    const int col = first + lane_id() % 8;
    int row = lane_id() / 8;
    pin(row);  // or the compiler holds these addresses in registers all through the tile
#pragma unroll
    for (int i = 0; i < MMA_M / 4; ++i, row += 4) {
      if (row < height && col < end) corner[int64_t{row} * n + col] = *at(row, col);
    }
  }

  __device__ void finish() {}
};
