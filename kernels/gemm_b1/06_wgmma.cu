// Rung 6: TMA loads the tiles, and wgmma multiplies them where they lie.
// In rung 5 every thread works out addresses and carries fragments into registers. Here one thread
// orders whole tiles, and the operands never pass through registers. See common/pipeline/.
#include "common/pipeline/pipeline.cuh"
#include "gemm_b1/arguments.cuh"
#include "gemm_b1/bit_sums.cuh"
#include "gemm_b1/edge_counts.cuh"

struct Shared {
  EvenRing ring;
};

// The tensor cores stand idle until all of a tile is written.
struct DirectEpilogue : ImmediateEpilogue {
  const Arguments& args;
  int warp;

  __device__ DirectEpilogue(Shared&, const Arguments& args, int warp) : args(args), warp(warp) {}

  __device__ void take(Work work, const int (&both)[SUMS_PER_THREAD]) {
    const int row = first_row_of(warp, work.tile);
    const int col = work.tile.col;
    EdgeCounts ones = {};
    if (OP != AND) ones.load(args.ones, args.ones + args.m, row, col, args.m, args.n);
    store_from_registers(args.c, row, col, args.m, args.n, [&](int i) {
      return from_and(both[i], ones.row_of(i) + ones.col_of(i), args.k);
    });
  }
};

extern "C" PIPELINE_KERNEL void gemm_b1_wgmma(const __grid_constant__ Arguments args) {
  Shared& shared = dynamic_shared<Shared>();
  const BandScheduler scheduler{args.m, args.n, ceil_div(args.k, STEP_BITS)};
  run_pipeline<ChainedLoop<int>, DirectEpilogue>(shared, args, scheduler, [](int) {});
}
