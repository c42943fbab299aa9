// What one step along K brings to shared memory, and the producer that fetches it.
//
// Options: TURN_CHUNKS (1, 2, 4 or 8), the chunks that one consumer takes from each step.
#pragma once
#include "common/pipeline/pipeline.cuh"
#include "gemm_weights/operands.cuh"
#include "gemm_weights/reordered.cuh"

constexpr int PANELS = TILE_M / PANEL_ROWS;
constexpr int CHUNKS_PER_STEP = TEAMS * TURN_CHUNKS;
constexpr int CHUNKS_PER_SPAN = SPAN_COLUMNS / CHUNK_COLUMNS;
static_assert(CHUNK_COLUMNS * sizeof(ACTIVATION) == STEP_BYTES, "a chunk of tokens is one box");
static_assert(TEAMS == 1 || TURN_CHUNKS % CHUNKS_PER_SPAN == 0, "teams must not share a span");

struct Arguments {
  TensorMap token_map;
  TensorMap edge_map;  // for a last tile that has fewer than TILE_N tokens
  Operands operands;
  int chunks;  // in a panel; a multiple of TURN_CHUNKS
};

// The reordering has made each panel's part of a step one run of bytes.
struct alignas(1024) WeightStage {  // the tokens follow, and their swizzle needs the alignment
  ChunkCodes codes[PANELS][CHUNKS_PER_STEP];
  SpanScales scales[PANELS][ceil_div(CHUNKS_PER_STEP, CHUNKS_PER_SPAN)];

  __device__ static int code_bytes(int chunks) { return chunks * sizeof(ChunkCodes); }

  __device__ static int scale_bytes(int chunks) {
    return GROUP > 0 ? ceil_div(chunks, CHUNKS_PER_SPAN) * sizeof(SpanScales) : 0;
  }

  __device__ void load(const Arguments& args, int first_row, int first_chunk, int chunks,
                       ClusterBarrier& landed) {
    const auto* all_codes = static_cast<const ChunkCodes*>(args.operands.codes);
    const auto* all_scales = static_cast<const SpanScales*>(args.operands.scales);
#pragma unroll
    for (int panel = 0; panel < PANELS; ++panel) {
      // Past the last panel, the last again. Those sums are never stored.
      const uint32_t row = min(first_row + panel * PANEL_ROWS, args.operands.n - 1);
      const uint32_t chunk = row / PANEL_ROWS * args.chunks + first_chunk;
      tma_load_bytes(codes[panel], all_codes + chunk, code_bytes(chunks), landed);
      if constexpr (GROUP > 0) {
        const uint32_t span = chunk / CHUNKS_PER_SPAN;
        tma_load_bytes(scales[panel], all_scales + span, scale_bytes(chunks), landed);
      }
    }
  }

  // wgmma never reads this stage, so it has no descriptor.
  __device__ uint64_t describe(int) const { return 0; }
};

using TokenStage = OperandStage<TILE_N, 1, CHUNKS_PER_STEP>;
using WeightsRing = RingOf<WeightStage, TokenStage>;

__device__ inline void prefetch_maps(const Arguments& args) {
  if (args.operands.m >= TILE_N) tma_prefetch_map(args.token_map);
  if (args.operands.m % TILE_N != 0) tma_prefetch_map(args.edge_map);
}

// TMA is slow to fill a box with zeros, so the edge map's box ends at the last token. The rest of
// the stage then holds anything, and so do the sums that are not stored.
template <typename Scheduler>
__device__ void produce(Producer<WeightsRing> producer, const Scheduler& scheduler,
                        const Arguments& args) {
  scheduler.for_each([&](Work work) {
    const int tokens = min(args.operands.m - work.tile.col, TILE_N);
    const TensorMap& map = tokens < TILE_N ? args.edge_map : args.token_map;
#pragma unroll 1
    for (int step = work.first_step; step < work.first_step + work.steps; ++step) {
      // The last step may have no turn for some teams.
      const int first_chunk = step * CHUNKS_PER_STEP;
      const int chunks = TEAMS > 1 ? min(args.chunks - first_chunk, CHUNKS_PER_STEP) : TURN_CHUNKS;
      const int panel_bytes = WeightStage::code_bytes(chunks) + WeightStage::scale_bytes(chunks);
      const int bytes = PANELS * panel_bytes + tokens * CHUNKS_PER_STEP * STEP_BYTES;

      producer.fill(bytes, [&](WeightsRing::Stage& stage, ClusterBarrier& full) {
        stage.a.load(args, work.tile.row, first_chunk, chunks, full);
        stage.b.load(map, work.tile.col, step, full);
      });
    }
  });
}
