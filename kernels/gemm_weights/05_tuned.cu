// Rung 5: Hopper's pipeline, with the weights converted in registers on their way to wgmma.
// In rung 4, each warp fetches its own operands, and reads the tokens again for every MMA. Here one
// thread has TMA fetch everything, and one wgmma multiplies converted weights by up to 256 tokens,
// which it reads from shared memory by itself.
//
// wgmma takes only its operand A from registers. So the weights are A and the tokens are B, and the
// pipeline computes the transposed result: a tile has TILE_M rows of weights, by TILE_N tokens.
// labkit/ops/gemm/weights/tuned_tiles.py chooses it, and how K is shared out.
#include "gemm_weights/tuned/converting_loop.cuh"
#if SPLITS > 1
#include "gemm_weights/tuned/partial_sums.cuh"
#endif

static_assert(TEAMS == 1 || SPLITS > 1, "st.async is an illegal instruction outside a cluster");

struct Shared {
  WeightsRing ring;
#if SPLITS > 1
  PartialSums partial_sums;
#endif
};

// A lane has two neighbouring results of each of its tokens, and eight lanes fill a sector. So
// results need no trip through shared memory. PAIRED_STORES says that all pairs are aligned.
struct TransposingEpilogue : ImmediateEpilogue {
  Shared& shared;
  const Operands& operands;
  int warp;

  __device__ TransposingEpilogue(Shared& shared, const Arguments& args, int warp)
      : shared(shared), operands(args.operands), warp(warp) {}

  __device__ void take(Work work, RowSums& sums) {
#if SPLITS > 1
    if (!shared.partial_sums.add_up(sums.at, warp)) return;
#endif
    const int row = even_row_of(warp, work.tile);
    if (row >= operands.n) return;
    const int first_token = work.tile.col + 2 * lane_member();
    const int tokens_left = operands.m - first_token;
    Output* first = operands.c + int64_t{first_token} * operands.n + row;

#pragma unroll
    for (int i = 0; i < SUMS_PER_THREAD; ++i) {
      if (row_of_sum(i) == 1) continue;  // it goes with the sum two places before
      const int token = i / 4 * MMA_N + i % 2;
      const float even = fmaf(sums.at[i], sums.endings[0].factor, sums.endings[0].bias);
      const float odd = fmaf(sums.at[i + 2], sums.endings[1].factor, sums.endings[1].bias);
      if (token < tokens_left) store(first + int64_t{token} * operands.n, row, even, odd);
    }
  }

  __device__ void store(Output* target, int row, float even, float odd) const {
    if constexpr (PAIRED_STORES) {
      *reinterpret_cast<OUTPUT::Pair*>(target) = OUTPUT::pair(even, odd);
    } else {
      target[0] = OUTPUT::one(even);
      if (row + 1 < operands.n) target[1] = OUTPUT::one(odd);
    }
  }
};

// These clusters share no loads. Their blocks have the same tile, and each takes a part of K.
#if SPLITS > 1
#define IN_CLUSTERS __cluster_dims__(SPLITS, 1, 1)
#else
#define IN_CLUSTERS
#endif

extern "C" PIPELINE_KERNEL IN_CLUSTERS void gemm_weights_tuned(
    const __grid_constant__ Arguments args) {
  Shared& shared = dynamic_shared<Shared>();
  const int steps = ceil_div(args.chunks, CHUNKS_PER_STEP);
#if SPLITS > 1
  const SplitScheduler scheduler{args.operands.n, steps, SPLITS};
  shared.partial_sums.set_up();
#else
  const BandScheduler scheduler{args.operands.n, args.operands.m, steps};
#endif
  run_pipeline<ConvertingLoop, TransposingEpilogue>(shared, args, scheduler, [](int) {});
}
