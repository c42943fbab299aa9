// Rung 3: the first pass on the GEMMs' Hopper pipeline. See common/pipeline/.
// With many queries, rung 2 spends its time carrying fragments into registers. Here TMA and wgmma
// do without that, and all that is new is an epilogue that keeps each group's least score.
#include "common/pipeline/edge_ring.cuh"
#include "common/pipeline/pipeline.cuh"
#include "nearest/groups.cuh"

// labkit/ops/nearest/ladder.py fills this in under the same names.
struct Arguments {
  TensorMap a_map;
  TensorMap b_map;
  const int* b_ones;  // from count_ones.cu
  int* minima;
  int m;
  int n;
  int steps;
};

// A tile of short rows is multiplied in about the time of one load from global memory. So all
// three idle warps fetch counts, in turns, each into a slot of its own.
constexpr int ASSISTANTS = 3;
using CountRing = EdgeRing<int, TILE_N, ASSISTANTS>;

struct Shared {
  EvenRing ring;
  CountRing counts;
};

__device__ void load_counts(CountRing& ring, const Arguments& args, const BandScheduler& scheduler,
                            int assistant) {
  CountRing::Loader loader{ring};
  scheduler.for_each([&](Work work) {
    if (loader.next.place != assistant) {
      loader.next.advance();
      return;
    }
    int ones[TILE_N / WARP_SIZE];
#pragma unroll
    for (int i = 0; i < TILE_N / WARP_SIZE; ++i) {
      // Past the end of B, TMA brings zeros, so the count is the whole score.
      const int row = work.tile.col + i * WARP_SIZE + lane_id();
      ones[i] = row < args.n ? args.b_ones[row] : FAR;
    }
    loader.load([&](CountRing::Edges& edges, Barrier& full) {
#pragma unroll
      for (int i = 0; i < TILE_N / WARP_SIZE; ++i) {
        edges.cols[i * WARP_SIZE + lane_id()] = ones[i];
      }
      full.arrive();
    });
  });
}

struct MinimaEpilogue : ImmediateEpilogue {
  static constexpr int GROUPS = TILE_N / GROUP_ROWS;
  static constexpr int SUMS_PER_GROUP = SUMS_PER_THREAD / GROUPS;

  Minima minima;
  CountRing::Reader reader;
  int warp;

  __device__ MinimaEpilogue(Shared& shared, const Arguments& args, int warp)
      : minima(args.minima, args.m, args.n), reader{shared.counts}, warp(warp) {}

  __device__ void take(Work work, const int (&both)[SUMS_PER_THREAD]) {
    const int query = first_row_of(warp, work.tile) + lane_group();
    const int first_group = work.tile.col / GROUP_ROWS;
    reader.wait();

    // Each lane of a quad keeps one group in four, so that one store writes four neighbours.
    int2 kept = {};
#pragma unroll
    for (int group = 0; group < GROUPS; ++group) {
      const int2 least = least_of_group(both, group);
      if (lane_member() == group % 4) kept = least;

      const bool time_to_store = group % 4 == 3 || group == GROUPS - 1;
      if (time_to_store && lane_member() <= group % 4) {
        const int kept_group = first_group + group / 4 * 4 + lane_member();
        minima.store(query, kept_group, kept.x);
        minima.store(query + 8, kept_group, kept.y);
      }
    }
    reader.release();
  }

  // For this lane's two queries. results.cuh says which sum is which.
  __device__ int2 least_of_group(const int (&both)[SUMS_PER_THREAD], int group) const {
    int upper = FAR;
    int lower = FAR;
#pragma unroll
    for (int i = group * SUMS_PER_GROUP; i < (group + 1) * SUMS_PER_GROUP; i += 4) {
      const Neighbours<int> ones = reader.edges().cols_of(i);
      upper = min(upper, score_from_and(both[i], ones.left));
      upper = min(upper, score_from_and(both[i + 1], ones.right));
      lower = min(lower, score_from_and(both[i + 2], ones.left));
      lower = min(lower, score_from_and(both[i + 3], ones.right));
    }
    return {least_in_quad(upper), least_in_quad(lower)};
  }
};

extern "C" PIPELINE_KERNEL void nearest_wgmma(const __grid_constant__ Arguments args) {
  Shared& shared = dynamic_shared<Shared>();
  const BandScheduler scheduler{args.m, args.n, args.steps};
  shared.counts.set_up();

  run_pipeline<ChainedLoop<int>, MinimaEpilogue>(shared, args, scheduler, [&](int assistant) {
    load_counts(shared.counts, args, scheduler, assistant);
  });
}
