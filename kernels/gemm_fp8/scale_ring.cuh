// The scales of each tile, or of each of its steps, brought to shared memory by the idle warps.
// They also say whether all of them are moderate, since a consumer has no time to find that out.
#pragma once
#include "common/pipeline/edge_ring.cuh"
#include "gemm_fp8/arguments.cuh"

constexpr bool B_SCALES_SHARED = B_BLOCK_ROWS % 128 == 0;  // by each 128 rows of B
constexpr int COLS_PER_SCALE = B_SCALES_SHARED ? 128 : 1;
constexpr int COL_SCALES = ceil_div(TILE_N, COLS_PER_SCALE);
constexpr int SCALE_SLOTS = SCALING == EACH_STEP ? 3 : 1;

struct ScaleRing : EdgeRing<float, COL_SCALES, SCALE_SLOTS> {
  int moderate[SCALE_SLOTS];
};

// A lane's share of the `Count` scales along one edge of a tile: one in 32.
template <int Count>
struct LaneScales {
  float values[ceil_div(Count, WARP_SIZE)];

  __device__ static int index(int i) { return (i * WARP_SIZE + lane_id()) % Count; }

  // Past the edge of C it reads the last row or column; those results are never stored.
  template <typename Scales>
  __device__ LaneScales(const Scales& scales, int first_row, int spacing, int rows, int step) {
#pragma unroll
    for (int i = 0; i * WARP_SIZE < Count; ++i) {
      values[i] = scales.at(min(first_row + index(i) * spacing, rows - 1), step * STEP_BYTES);
    }
  }

  // Returns whether this lane's are moderate.
  __device__ bool leave_in(float (&edge)[Count]) const {
    bool moderate = true;
#pragma unroll
    for (int i = 0; i * WARP_SIZE < Count; ++i) {
      if (lane_id() < Count) edge[index(i)] = values[i];
      moderate &= is_moderate(values[i]);
    }
    return moderate;
  }
};

// Each idle warp fills one slot, so that three steps' loads are in flight at a time.
template <typename Scheduler>
__device__ void load_scales(ScaleRing& ring, int slot, const Arguments& args,
                            const Scheduler& scheduler) {
  if (SCALING == UNSCALED || slot >= SCALE_SLOTS) return;
  int parity = 1;   // the wait passes at once on the first lap
  int next = slot;  // counted from the first step of the work at hand
  scheduler.for_each([&](Work work) {
    const int steps = SCALING == EACH_STEP ? work.steps : 1;
#pragma unroll 1
    for (; next < steps; next += SCALE_SLOTS, parity ^= 1) {
      const int step = work.first_step + next;
      const LaneScales<TILE_M> rows(args.a_scales, work.tile.row, 1, args.m, step);
      const LaneScales<COL_SCALES> cols(args.b_scales, work.tile.col, COLS_PER_SCALE, args.n, step);

      ring.empty[slot].wait(parity);
      auto& edges = ring.slots[slot];
      const bool in_lane = rows.leave_in(edges.rows) & cols.leave_in(edges.cols);
      const bool moderate = __all_sync(ALL_LANES, in_lane);
      if (lane_id() == 0) ring.moderate[slot] = moderate;
      ring.full[slot].arrive();
    }
    next -= steps;
  });
}

// A consumer warp's end of the ring. Sums are numbered as in results.cuh.
struct ScaleReader : ScaleRing::Reader {
  int warp;

  // Waits for the slot that is read next, or for the one after, and says whether it is moderate.
  __device__ bool wait_and_check(bool one_ahead = false) {
    Cursor<SCALE_SLOTS> slot = next;
    if (one_ahead) slot.advance();
    ring.full[slot.place].wait(slot.parity);
    return static_cast<ScaleRing&>(ring).moderate[slot.place];
  }

  __device__ float a_scale(int i) const { return edges().row_of(warp, i); }

  __device__ float b_scale(int i) const {
    if constexpr (B_SCALES_SHARED) {
      return edges().cols[i / 4 * MMA_N / COLS_PER_SCALE];
    } else {
      const Neighbours<float> pair = edges().cols_of(i);
      return i % 2 == 0 ? pair.left : pair.right;
    }
  }
};
