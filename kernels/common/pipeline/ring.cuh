// The ring of stages in shared memory, and its two ends: the producer and the consumers.
//
// Options: the ring's number of STAGES; and EVERY_LANE_RELEASES, for consumers whose lanes read a
// stage themselves. One arrival a warp would do, but compute-sanitizer could not follow it.
#pragma once
#include "common/pipeline/scheduler.cuh"

#ifndef EVERY_LANE_RELEASES
#define EVERY_LANE_RELEASES 0
#endif

// One operand's part of a stage: one step along K of `Rows` rows. A TMA box is 128 bytes wide, so
// an operand with wider elements than the other takes several `Boxes` a step. `Sharers` blocks of
// a cluster use the same rows.
template <int Rows, int Sharers = 1, int Boxes = 1>
struct OperandStage {
  static_assert(Rows / Sharers % 8 == 0, "a box starts where the swizzle does");
  static constexpr int SLICES = Boxes * STEP_BYTES / MMA_K_BYTES;  // one for each wgmma

  uint8_t boxes[Boxes][Rows][STEP_BYTES];

  __device__ void load(const TensorMap& map, int first_row, int step, ClusterBarrier& landed) {
#pragma unroll
    for (int box = 0; box < Boxes; ++box) {
      const int byte = (step * Boxes + box) * STEP_BYTES;
      if constexpr (Sharers == 1) {
        tma_load(boxes[box], map, first_row, byte, landed);
      } else {
        // Each block fetches its share for all of them.
        constexpr uint16_t ALL_BLOCKS = (1 << Sharers) - 1;
        const int share = rank_in_cluster() * (Rows / Sharers);
        tma_multicast(boxes[box][share], map, first_row + share, byte, landed, ALL_BLOCKS);
      }
    }
  }

  // wgmma's descriptor of the rows from `first_row` on.
  __device__ uint64_t describe(int first_row) const { return describe_tile(boxes[0][first_row]); }

  // What to add to a descriptor, which counts in 16 bytes, for a later slice of the step.
  __device__ static constexpr int offset_of(int slice) {
    const int byte = slice * MMA_K_BYTES;
    return (byte / STEP_BYTES * Rows * STEP_BYTES + byte % STEP_BYTES) / 16;
  }
};

// A block that is alone needs no wait at the cluster's scope, which also empties the L1 cache.
struct StageBarrier : ClusterBarrier {
  __device__ void wait(int parity) {
    CLUSTER_SIZE > 1 ? ClusterBarrier::wait(parity) : Barrier::wait(parity);
  }

  __device__ bool is_over(int parity) {
    return CLUSTER_SIZE > 1 ? ClusterBarrier::is_over(parity) : Barrier::is_over(parity);
  }
};

template <typename AStage, typename BStage>
struct alignas(1024) RingOf {  // the swizzle repeats every 1,024 bytes
  struct Stage {
    AStage a;
    BStage b;
  };
  Stage stages[STAGES];
  StageBarrier full[STAGES];   // the stage's bytes have landed
  StageBarrier empty[STAGES];  // every consumer warp in the cluster has finished reading it

  // The whole block calls this first.
  __device__ void set_up() {
    if (threadIdx.x == 0) {
      for (int stage = 0; stage < STAGES; ++stage) {
        full[stage].init(1);
        empty[stage].init(CONSUMER_WARPS * (EVERY_LANE_RELEASES ? WARP_SIZE : CLUSTER_SIZE));
      }
      publish_shared_writes();
    }
    // No one touches a barrier, here or next door, before it is set up.
    if constexpr (CLUSTER_SIZE > 1) {
      sync_cluster();
    } else {
      __syncthreads();
    }
  }
};

// For operands of one width, as both the 1-bit and the FP8 GEMM have.
using EvenRing = RingOf<OperandStage<TILE_M>, OperandStage<TILE_N, CLUSTER_SIZE>>;

// A place in a ring. The parity tells a barrier's phase on this lap from that on the last.
template <int Places>
struct Cursor {
  int place = 0;
  int parity = 0;

  __device__ void advance() {
    if (++place == Places) {
      place = 0;
      parity ^= 1;
    }
  }
};

template <typename Ring>
struct Producer {
  Ring& ring;
  Cursor<STAGES> next;

  // Once the next stage is free, load(stage, full) must start copies of `bytes` in all.
  template <typename Load>
  __device__ void fill(int bytes, Load load) {
    ClusterBarrier& full = ring.full[next.place];
    ring.empty[next.place].wait(next.parity ^ 1);  // passes at once on the first lap
    full.arrive_and_expect(bytes);
    load(ring.stages[next.place], full);
    next.advance();
  }

  // The maps' boxes may be `missing_rows` short of the stage.
  __device__ void load_step(const TensorMap& a, const TensorMap& b, Tile tile, int step,
                            int missing_rows) {
    using Stage = typename Ring::Stage;
    fill(sizeof(Stage) - missing_rows * STEP_BYTES, [&](Stage& stage, ClusterBarrier& full) {
      stage.a.load(a, tile.row, step, full);
      stage.b.load(b, tile.col, step, full);
    });
  }

  // The block must outlive the last arrivals from its neighbours.
  __device__ void wait_for_neighbours() {
    for (int stage = 0; CLUSTER_SIZE > 1 && stage < STAGES; ++stage) {
      ring.empty[next.place].wait(next.parity ^ 1);
      next.advance();
    }
  }
};

template <typename Ring>
struct Consumer {
  Ring& ring;
  int warp;  // among the consumers
  Cursor<STAGES> next;
  bool landed = false;  // whether the next stage is known to be full
  uint64_t first_a = in_register(ring.stages[0].a.describe(warp / 4 * WGMMA_M));
  uint64_t first_b = in_register(ring.stages[0].b.describe(0));

  // The shuffle stops the compiler from working a descriptor out again at each step.
  __device__ static uint64_t in_register(uint64_t descriptor) {
    return descriptor >> 32 << 32 | __shfl_sync(ALL_LANES, uint32_t(descriptor), 0);
  }

  // Asking a barrier takes tens of cycles. A loop can ask early, while it has products in flight.
  __device__ void look_ahead() { landed = ring.full[next.place].is_over(next.parity); }

  __device__ int wait_for_stage() {
    const int stage = next.place;
    if (!landed) ring.full[stage].wait(next.parity);
    landed = false;
    next.advance();
    return stage;
  }

  // Call once the products that read the stage have been waited for. That wait is what keeps the
  // next load behind those reads; a fence here as well would cost up to 2%.
  __device__ void release(int stage) {
    if constexpr (CLUSTER_SIZE == 1) {
      if (EVERY_LANE_RELEASES || lane_id() == 0) ring.empty[stage].arrive();
    } else {
      static_assert(CLUSTER_SIZE == 1 || !EVERY_LANE_RELEASES, "a lane arrives in each block");
      if (lane_id() < CLUSTER_SIZE) ring.empty[stage].arrive_in_block(lane_id());
    }
  }

  // Starts one stage's products, for as many columns from `first_col` on as `sums` holds.
  template <typename Sum, int Count>
  __device__ void start_products(Sum (&sums)[Count], int stage, int first_col, bool add) {
    using A = decltype(Ring::Stage::a);
    using B = decltype(Ring::Stage::b);
    static_assert(A::SLICES == B::SLICES, "a main loop must widen the narrower operand first");
    const uint32_t a = stage * (sizeof(typename Ring::Stage) / 16);
    const uint32_t b = a + first_col * (STEP_BYTES / 16);
    open_wgmma_batch();
#pragma unroll
    for (int slice = 0; slice < A::SLICES; ++slice) {
      wgmma(sums, move_descriptor(first_a, a + A::offset_of(slice)),
            move_descriptor(first_b, b + B::offset_of(slice)), add || slice > 0);
    }
    close_wgmma_batch();
  }
};
