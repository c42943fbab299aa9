// The scales of each tile, or of each of its steps, brought to shared memory by an idle warp.
#pragma once
#include "common/pipeline/edge_ring.cuh"
#include "gemm_fp8/arguments.cuh"

constexpr bool B_SCALES_SHARED = B_BLOCK_ROWS % 128 == 0;  // by each 128 rows of B
constexpr int COLS_PER_SCALE = B_SCALES_SHARED ? 128 : 1;
constexpr int COL_SCALES = ceil_div(TILE_N, COLS_PER_SCALE);

using ScaleRing = EdgeRing<float, COL_SCALES, SCALING == EACH_STEP ? 3 : 1>;

// Past the edge of C it reads the last row or column; those results are never stored.
template <int Count, typename Scales>
__device__ void copy_scales(float (&edge)[Count], const Scales& scales, int first_row, int spacing,
                            int rows, int step) {
  if constexpr (!Scales::IS_NUMBER) {
#pragma unroll 1
    for (int i = lane_id(); i < Count; i += WARP_SIZE) {
      const int row = min(first_row + i * spacing, rows - 1);
      copy_word_async(&edge[i], scales.address(row, step * STEP_BYTES));
    }
  }
}

// One warp's job. cp.async does not wait for a load, so it can stay several steps ahead.
template <typename Scheduler>
__device__ void load_scales(ScaleRing& ring, const Arguments& args, const Scheduler& scheduler) {
  ScaleRing::Loader loader{ring};
  scheduler.for_each([&](Work work) {
#pragma unroll 1
    for (int i = 0; i < (SCALING == EACH_STEP ? work.steps : 1); ++i) {
      loader.load([&](ScaleRing::Edges& edges, Barrier& full) {
        const int step = work.first_step + i;
        copy_scales(edges.rows, args.a_scales, work.tile.row, 1, args.m, step);
        copy_scales(edges.cols, args.b_scales, work.tile.col, COLS_PER_SCALE, args.n, step);
        full.arrive_when_words_land();
      });
    }
  });
  wait_for_words();
}

// A consumer warp's end of the ring. Sums are numbered as in results.cuh.
struct ScaleReader : ScaleRing::Reader {
  const Arguments& args;
  int warp;

  __device__ float a_scale(int i) const {
    return AScales::IS_NUMBER ? args.a_scales.number : edges().row_of(warp, i);
  }

  __device__ float b_scale(int i) const {
    if constexpr (BScales::IS_NUMBER) {
      return args.b_scales.number;
    } else if constexpr (B_SCALES_SHARED) {
      return edges().cols[i / 4 * MMA_N / COLS_PER_SCALE];
    } else {
      const Neighbours<float> pair = edges().cols_of(i);
      return i % 2 == 0 ? pair.left : pair.right;
    }
  }

  // Whether all of this warp's scales are. The lanes share out the columns.
  __device__ bool are_moderate() const {
    bool moderate = is_moderate(a_scale(0)) & is_moderate(a_scale(2));
#pragma unroll
    for (int col = 0; col < COL_SCALES; col += WARP_SIZE) {
      const float scale = edges().cols[(col + lane_id()) % COL_SCALES];
      moderate &= is_moderate(BScales::IS_NUMBER ? args.b_scales.number : scale);
    }
    return __all_sync(ALL_LANES, moderate);
  }
};
