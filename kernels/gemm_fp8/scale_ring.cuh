// Scales on their way from global memory to the consumers, through a ring of two slots.
//
// A consumer that loaded them itself would issue no products while it waited. So the idle warps
// load them, well ahead. They also say whether all are moderate, which a consumer has no time for.
//
// Options: the SLOT_STEPS that a slot holds. A row's scales usually lie side by side, and a request
// for one of them costs the multiprocessor about as much as a request for sixteen.
#pragma once
#include "common/pipeline/results.cuh"
#include "common/pipeline/ring.cuh"
#include "gemm_fp8/arguments.cuh"

constexpr int SCALE_SLOTS = SCALING == EACH_STEP ? 2 : 1;
constexpr int LOADING_WARPS = 3;
constexpr int LOADING_THREADS = LOADING_WARPS * WARP_SIZE;

__device__ constexpr int gcd(int x, int y) { return y == 0 ? x : gcd(y, x % y); }

// Wherever a tile starts, this many of its columns in a row have the same scale.
constexpr int COLS_PER_SCALE = B_BLOCK_ROWS % 16 == 0 ? gcd(TILE_N, B_BLOCK_ROWS) : 1;
constexpr int COL_SCALES = TILE_N / COLS_PER_SCALE;
constexpr bool BY_COLUMN = COLS_PER_SCALE == 1;

struct alignas(16) StepScales {
  float rows[TILE_M];
  float cols[COL_SCALES + (BY_COLUMN ? 8 : 0)];  // the padding puts steps in different banks
};

struct ScaleRing {
  StepScales slots[SCALE_SLOTS][SLOT_STEPS];
  alignas(16) int moderate[SCALE_SLOTS][4];  // what each loading warp has found
  Barrier full[SCALE_SLOTS];                 // each loading thread has left its scales
  Barrier empty[SCALE_SLOTS];                // each consumer thread has finished reading them

  // Call before `run_pipeline`, which lets everyone see the barriers.
  __device__ void set_up() {
    if (SCALING == UNSCALED || threadIdx.x != WARP_SIZE) return;
    for (int slot = 0; slot < SCALE_SLOTS; ++slot) {
      full[slot].init(LOADING_THREADS);
      empty[slot].init(CONSUMER_WARPS * WARP_SIZE);
    }
  }
};

// A loading thread's share of `Count` scales along one edge of a tile, `Spacing` rows apart.
// Neighbouring threads take what lies side by side in memory: a row's steps, or a step's rows.
template <int Count, int Spacing>
struct ThreadScales {
  static constexpr int PER_LOAD = LOADING_THREADS / SLOT_STEPS;
  static constexpr int LOADS = ceil_div(Count, PER_LOAD);
  int in_slot;  // the step
  int first;    // of this thread's scales along the edge
  float values[LOADS];

  // Past the last row or step it reads that one again; those values are never used.
  template <typename Scales>
  __device__ ThreadScales(const Scales& scales, int thread, int first_row, int rows, int first_step,
                          int last_step) {
    const bool rows_adjoin = scales.row_stride == 1;
    in_slot = rows_adjoin ? thread / PER_LOAD : thread % SLOT_STEPS;
    first = rows_adjoin ? thread % PER_LOAD : thread / SLOT_STEPS;
    const int step = min(first_step + in_slot, last_step);
    const int last_row = min(first_row + (Count - 1) * Spacing, rows - 1);
    int row = first_row + first * Spacing;
    pin(row);  // or the compiler keeps each load's address, for which it has no registers
#pragma unroll
    for (int load = 0; load < LOADS; ++load) {
      values[load] = scales.at(min(row + load * PER_LOAD * Spacing, last_row), step * STEP_BYTES);
    }
  }

  // Returns whether they are moderate. Positive floats are in the order of their bits.
  __device__ bool leave_in(float* edge) const {
    int least = __float_as_int(values[0]);
    int most = least;
#pragma unroll
    for (int load = 0; load < LOADS; ++load) {
      const int index = first + load * PER_LOAD;
      if ((load + 1) * PER_LOAD <= Count || index < Count) edge[index] = values[load];
      least = min(least, __float_as_int(values[load]));
      most = max(most, __float_as_int(values[load]));
    }
    return least >= __float_as_int(LEAST_MODERATE) && most <= __float_as_int(MOST_MODERATE);
  }
};

// The job of the three idle warps.
template <typename Scheduler>
__device__ void load_scales(ScaleRing& ring, int assistant, const Arguments& args,
                            const Scheduler& scheduler) {
  if (SCALING == UNSCALED) return;
  const int thread = assistant * WARP_SIZE + lane_id();
  Cursor<SCALE_SLOTS> next;
  scheduler.for_each([&](Work work) {
    const int first = SCALING == EACH_STEP ? work.first_step : 0;
    const int last = SCALING == EACH_STEP ? first + work.steps - 1 : 0;
#pragma unroll 1
    for (int step = first; step <= last; step += SLOT_STEPS) {
      const ThreadScales<TILE_M, 1> rows(args.a_scales, thread, work.tile.row, args.m, step, last);
      const ThreadScales<COL_SCALES, COLS_PER_SCALE> cols(args.b_scales, thread, work.tile.col,
                                                          args.n, step, last);

      ring.empty[next.place].wait(next.parity ^ 1);  // passes at once on the first lap
      StepScales* slot = ring.slots[next.place];
      const bool in_lane =
          rows.leave_in(slot[rows.in_slot].rows) & cols.leave_in(slot[cols.in_slot].cols);
      const bool in_warp = __all_sync(ALL_LANES, in_lane);
      if (lane_id() == 0) ring.moderate[next.place][assistant] = in_warp;
      ring.full[next.place].arrive();
      next.advance();
    }
  });
}

// The scales of one step that a consumer lane needs. Sums are numbered as in results.cuh.
struct SumScales {
  float of_rows[2];
  float of_blocks[BY_COLUMN ? 1 : COL_SCALES];
  const float* of_cols;  // one for each column would take too many registers, so stays in the slot

  __device__ float a(int i) const { return of_rows[i / 2 % 2]; }

  __device__ float b(int i) const {
    const int col = i / 4 * MMA_N;
    if constexpr (BY_COLUMN) {
      const auto pair = *reinterpret_cast<const Neighbours<float>*>(of_cols + col);
      return i % 2 == 0 ? pair.left : pair.right;
    } else {
      return of_blocks[col / COLS_PER_SCALE];
    }
  }
};

// A consumer warp's end of the ring.
struct ScaleReader {
  ScaleRing& ring;
  int warp;
  Cursor<SCALE_SLOTS> next;

  // Waits for the slot that is read next, or for the one after, and says whether it is moderate.
  __device__ bool wait(bool one_ahead = false) {
    Cursor<SCALE_SLOTS> slot = next;
    if (one_ahead) slot.advance();
    ring.full[slot.place].wait(slot.parity);
    const int* moderate = ring.moderate[slot.place];
    return moderate[0] & moderate[1] & moderate[2];
  }

  __device__ SumScales of_step(uint32_t step) const {
    const StepScales& source = ring.slots[next.place][step % SLOT_STEPS];
    const int row = warp * MMA_M + lane_group();
    SumScales scales{{source.rows[row], source.rows[row + 8]}, {}, source.cols + 2 * lane_member()};
#pragma unroll
    for (int block = 0; !BY_COLUMN && block < COL_SCALES; ++block) {
      scales.of_blocks[block] = source.cols[block];
    }
    return scales;
  }

  // One arrival a warp would do, but compute-sanitizer could not follow it, and this is as quick.
  __device__ void release() {
    ring.empty[next.place].arrive();
    next.advance();
  }
};
