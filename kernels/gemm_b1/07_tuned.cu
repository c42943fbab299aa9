// Rung 7: write the last tile while multiplying this one.
// At K = 8192, writing 32-bit results takes as long as computing them, and rung 6 does one after
// the other. There are no registers for a second tile of sums, but there are for half of one, and a
// count fits in 16 bits. So a finished tile is parked two to a register, and leaves strip by strip
// during the next. Pairs of blocks also share their loads of B, and idle warps count the rows.
//
// With -DFUSED=1 the results are compared with thresholds, and leave as packed bits.
#include "common/strip_writer.cuh"
#include "gemm_b1/bit_sums.cuh"
#include "gemm_b1/bit_writer.cuh"
#include "gemm_b1/shared_counts.cuh"

// -DPARKING says what 16 bits can do for this K.
enum Parking {
  WHOLE,     // K < 65,536: they hold the count
  LOW_BITS,  // K < 131,072: they hold enough of it, see `restore`
  NO_PARKING  // longer: write at once, which by now is a small part of the time
};

constexpr bool NEEDS_ONES = OP != AND || PARKING == LOW_BITS;

// Rows with x and y ones share at most min(x, y) of them, and at least x + y - k. Those bounds are
// at most k / 2 apart, so only one count between them has these low bits.
__device__ int restore(uint32_t low_bits, int row_ones, int col_ones) {
  const int most = min(row_ones, col_ones);
  return most - ((most - low_bits) & 0xffff);
}

// A warp's share of a finished tile.
struct FinishedTile {
  Tile tile = {-1, -1};
  uint32_t parked[SUMS_PER_THREAD / 2] = {};
  EdgeValues<int> ones = {};

  // Rows 0 and 1 of a strip would write to the same banks. So odd rows start 16 columns on, by
  // parking their counts the other way round.
  __device__ static int shift() {
    return PARKING == NO_PARKING || FUSED ? 0 : lane_group() % 2 * 16;
  }

  // A register holds two counts that are 16 columns, or 8 sums, apart.
  __device__ void park(const int (&both)[SUMS_PER_THREAD]) {
    const uint32_t low_halves = shift() == 0 ? 0x5410 : 0x1054;
#pragma unroll
    for (int slot = 0; slot < SUMS_PER_THREAD / 2; ++slot) {
      const int i = slot / 8 * 16 + slot % 8;
      parked[slot] = __byte_perm(both[i], both[i + 8], low_halves);
    }
  }

  __device__ int result(int i, const int (&both)[SUMS_PER_THREAD], int k) {
    const int row_ones = ones.row_of(i);
    const bool needs_col = FUSED ? PARKING == LOW_BITS : NEEDS_ONES;
    const int col_ones = needs_col ? ones.col_of(i, shift()) : 0;
    const uint32_t two_counts = parked[i / 16 * 8 + i % 8];
    int count = i % 16 < 8 ? two_counts & 0xffff : two_counts >> 16;
    if (PARKING == LOW_BITS) count = restore(count, row_ones, col_ones);
    if (PARKING == NO_PARKING) count = both[i];
    return from_and(count, FUSED ? row_ones : row_ones + col_ones, k);  // see BitWriter::write
  }
};

extern "C" PIPELINE_KERNEL void gemm_b1_tuned(
    const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b, const uint4* a_bits,
    const uint4* b_bits, int* count_words, int* c, int m, int n, int k, const int* thresholds,
    int threshold, const __grid_constant__ TensorMap c_map) {
  TunedShared& shared = dynamic_shared<TunedShared>();
  const SharedCounts counts{count_words, m, n};
  const int steps = ceil_div(k, STEP_BITS);

  auto consume = [&](Consumer& consumer) {
#if FUSED
    BitWriter writer{thresholds, threshold, reinterpret_cast<uint32_t*>(c), m, n, k};
#else
    StripWriter<int> writer{shared.strips[consumer.warp], c_map, c, m, n};
#endif
    using Writer = decltype(writer);
    int both[SUMS_PER_THREAD] = {};
    FinishedTile finished;

    auto write_strip = [&](int strip) {
      const int first_row = consumer.first_row(finished.tile);
      while (NEEDS_ONES && strip == 0 && !counts.complete(finished.ones)) {
        counts.fetch(finished.ones, first_row, finished.tile.col);
      }
      auto pair_at = [&](int i) {
        return int2{finished.result(i, both, k), finished.result(i + 1, both, k)};
      };
#if FUSED
      const int col_part = from_and(0, finished.ones.cols[strip], 0);
      writer.write(first_row, finished.tile.col, strip, col_part, pair_at);
#else
      writer.write(first_row, finished.tile.col, strip, finished.shift(), pair_at);
#endif
    };

    for_each_tile(m, n, [&](Tile tile) {
      consumer.multiply_tile<Writer::STRIPS>(both, steps, [&](int strip) {
        if (PARKING != NO_PARKING && finished.tile.row >= 0) write_strip(strip);
      });
      finished.tile = tile;
      if (NEEDS_ONES) counts.fetch(finished.ones, consumer.first_row(tile), tile.col);
#if FUSED
      writer.fetch_thresholds(tile.col);
#endif
      finished.park(both);
      if (PARKING == NO_PARKING) for_each_strip<Writer::STRIPS>(write_strip);
    });

    if (PARKING != NO_PARKING) for_each_strip<Writer::STRIPS>(write_strip);
    if (NEEDS_ONES && counts.keeps_b()) stop_keeping(bit_operand(b_bits, n, k));
    writer.finish();
  };

  run_pipeline(shared.ring, a, b, m, n, steps, consume, [&] {
    if (NEEDS_ONES) counts.help_count(bit_operand(a_bits, m, k), bit_operand(b_bits, n, k));
  });
}
