// Rung 7: write the last tile while multiplying this one.
// At K = 8192, writing 32-bit results takes as long as computing them, and rung 6 does one after
// the other. There are no registers for a second tile of sums, but there are for half of one, and a
// count fits in 16 bits. So a finished tile is parked two to a register, and leaves strip by strip
// during the next. Pairs of blocks also share their loads of B.
//
// labkit/ops/gemm/b1/tiling.py fits the tile and these options to the problem's shape:
//   COUNT_IN_TILE  each tile counts its own rows; else idle warps count every row once, for all
//   COUNTED        ragged rows were counted beforehand, as align_and_count.cu copied them
//   SPLIT          K is cut into parts, whose results are added to a C of zeros
//   RAGGED         the rows of C are not aligned for TMA
//   BY_COLUMNS     a block takes whole columns of tiles
//   FUSED          results are compared with thresholds, and leave as packed bits
#include "common/pipeline/pipeline.cuh"
#include "common/pipeline/strip_writer.cuh"
#include "gemm_b1/bit_writer.cuh"
#include "gemm_b1/columns.cuh"
#include "gemm_b1/counting_loop.cuh"
#include "gemm_b1/keep_in_l2.cuh"
#include "gemm_b1/parking.cuh"
#include "gemm_b1/shared_counts.cuh"
#if RAGGED
#include "gemm_b1/ragged_writer.cuh"
#endif

constexpr bool NEEDS_ONES = OP != AND || PARKING == LOW_BITS;
constexpr bool NEEDS_EDGES = NEEDS_ONES || FUSED;
static_assert(!FUSED || PARKING != LOW_BITS, "a fused column's count is mixed with its threshold");
static_assert(!FUSED || !SPLIT, "a threshold needs the whole sum");

struct Shared {
#if !FUSED
  StripBuffers strips[CONSUMER_WARPS];
#endif
#if BY_COLUMNS
  KeptRing ring;
#else
  EvenRing ring;
#endif
  CountRing counts;
};

// One warp's job: each tile's edges, as soon as its rows have been counted.
template <typename Scheduler>
__device__ void load_edges(CountRing& ring, SharedCounts& counts, const Arguments& args,
                           const Scheduler& scheduler) {
  CountRing::Loader loader{ring};
  scheduler.for_each([&](Work work) {
    TileOnes ones = {};
    if (NEEDS_ONES) ones = counts.wait_for(work.tile);
#pragma unroll
    for (int i = 0; i < TILE_N / WARP_SIZE; ++i) {
      const int col = work.tile.col + i * WARP_SIZE + lane_id();
      ones.cols[i] = column_edge(ones.cols[i], threshold_of(args, col));
    }
    loader.load([&](CountRing::Edges& edges, Barrier& full) {
#pragma unroll
      for (int i = 0; i < TILE_M / WARP_SIZE; ++i) {
        edges.rows[i * WARP_SIZE + lane_id()] = ones.rows[i];
      }
#pragma unroll
      for (int i = 0; i < TILE_N / WARP_SIZE; ++i) {
        edges.cols[i * WARP_SIZE + lane_id()] = ones.cols[i];
      }
      full.arrive();
    });
  });
}

__device__ Operand a_of(const Arguments& args) {
  return {args.a_bits, args.m, args.chunks_per_row};
}

__device__ Operand b_of(const Arguments& args) {
  return {args.b_bits, args.n, args.chunks_per_row};
}

#if FUSED
using Writer = BitWriter;
__device__ Writer make_writer(Shared&, const Arguments& args, int) {
  return {reinterpret_cast<uint32_t*>(args.c), args.m, args.n};
}
#elif RAGGED
using Writer = RaggedWriter;
__device__ Writer make_writer(Shared& shared, const Arguments& args, int warp) {
  return {shared.strips[warp], args.c, args.m, args.n};
}
#else
using Writer = StripWriter<int, SPLIT>;
__device__ Writer make_writer(Shared& shared, const Arguments& args, int warp) {
  return {shared.strips[warp], args.c_map, args.c, args.m, args.n};
}
#endif

struct ParkingEpilogue {
  static constexpr int PAUSES = Writer::STRIPS;

  const Arguments& args;
  int warp;
  Writer writer;
  CountRing::Reader reader;
  int row_ones[2] = {};
  ParkedCounts parked;
  Tile finished = {-1, -1};
  bool first_part = true;  // of the parts of K, only this one adds DOT's k

  __device__ ParkingEpilogue(Shared& shared, const Arguments& args, int warp)
      : args(args), warp(warp), writer(make_writer(shared, args, warp)), reader{shared.counts} {}

  __device__ void take(Work work, const int (&both)[SUMS_PER_THREAD]) {
    finished = work.tile;
    if (SPLIT) {
      first_part = work.first_step == 0;
      wait_for_previous_kernel();  // which clears C
    }
    if (BY_COLUMNS && finished.row + TILE_M >= args.m) {  // the column's rows of B are done with
      const int rows = min(TILE_N, args.n - finished.col);
      stop_keeping(b_of(args).at(finished.col, 0), rows * args.chunks_per_row, 1);
    }
    parked.park(both);
    if (PARKING != NO_PARKING) return;
    for_each_strip<Writer::STRIPS>([&](int strip) { write_strip(strip, both); });
  }

  __device__ void meanwhile(int strip) {
    if (PARKING != NO_PARKING && finished.row >= 0) write_strip(strip);
  }

  __device__ void finish() {
    if (PARKING != NO_PARKING) {
      for_each_strip<Writer::STRIPS>([&](int strip) { write_strip(strip); });
    }
    if (BY_COLUMNS) stop_keeping(args.a_bits, args.m * args.chunks_per_row, gridDim.x);
    stop_keeping(args.b_bits, chunks_to_keep(b_of(args), args.m), gridDim.x);
    writer.finish();
  }

  // The counts are the parked ones, or with NO_PARKING those in `both`.
  __device__ void write_strip(int strip, const int* both = nullptr) {
    if (NEEDS_EDGES && strip == 0) {
      reader.wait();
      row_ones[0] = reader.edges().row_of(warp, 0);
      row_ones[1] = reader.edges().row_of(warp, 2);
    }
    Neighbours<int> cols[4] = {};  // this lane's eight columns of the strip
#pragma unroll
    for (int i = 0; NEEDS_EDGES && i < 4; ++i) {
      cols[i] = reader.edges().cols_of(16 * strip + 4 * i, parked.shift());
    }
    if (NEEDS_EDGES && strip == Writer::STRIPS - 1) reader.release();

    writer.write(first_row_of(warp, finished), finished.col, strip, parked.shift(), [&](int i) {
      const Neighbours<int> edges = cols[i % 16 / 4];
      return int2{result(i, edges.left, both), result(i + 1, edges.right, both)};
    });
  }

  // A result is a row's part, plus a column's, plus a multiple of the count. For a huge K the
  // parts may wrap around, but their sum cannot.
  __device__ int result(int i, int col_edge, const int* both) const {
    const int row_edge = row_ones[i / 2 % 2];
    const uint32_t row_part = from_and(0, row_edge, first_part ? args.k : 0);
    const uint32_t col_part = FUSED ? col_edge : from_and(0, col_edge, 0);
    const int weight = from_and(1, 0, 0);
    if (PARKING == WHOLE) return parked.multiply_add(i, weight, row_part + col_part);
    const uint32_t count = PARKING == LOW_BITS ? parked.restore(i, row_edge, col_edge) : both[i];
    return count * weight + row_part + col_part;
  }
};

extern "C" PIPELINE_KERNEL void gemm_b1_tuned(const __grid_constant__ Arguments args) {
  Shared& shared = dynamic_shared<Shared>();
  const int steps = ceil_div(args.k, STEP_BITS);
#if SPLIT
  const SplitScheduler scheduler{args.m, steps, args.splits};
#elif RAGGED
  const OverlapScheduler scheduler{args.m, args.n, steps};
#elif BY_COLUMNS
  const ColumnScheduler scheduler{args.m, args.n, steps};
#else
  const BandScheduler scheduler{args.m, args.n, steps};
#endif
#if COUNT_IN_TILE
  using MainLoop = CountingLoop;
#else
  using MainLoop = ChainedLoop<int>;
#endif
  shared.counts.set_up(COUNT_IN_TILE ? CONSUMER_WARPS : 1);
  if (COUNTED) wait_for_previous_kernel();  // which writes the operands

  run_pipeline<MainLoop, ParkingEpilogue>(shared, args, scheduler, [&](int assistant) {
    SharedCounts counts{args.ones, a_of(args), b_of(args), !COUNTED};
    if (assistant == 1) prefetch_and_keep(counts.b, chunks_to_keep(counts.b, args.m));
    if (COUNT_IN_TILE) return;
    if (NEEDS_ONES) wait_for_previous_kernel();  // which clears the counts
    if (NEEDS_EDGES && assistant == 0) {
      load_edges(shared.counts, counts, args, scheduler);
    } else {
      while (NEEDS_ONES && counts.rows_left) counts.count_some_rows();
    }
  });
}
