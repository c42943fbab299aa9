// The main loop: convert a batch of weights, start its products, and convert the next meanwhile.
//
// With few tokens the tensor cores have little to do, and the loop goes as fast as its instructions
// can be issued. So each one counts, and longer turns help: they spend fewer on barriers.
//
// Options: SCALES_SUMS, to scale the sums of each group of 128 columns, and not its weights. A
// thread has 32 pairs of weights in a group, but with 8 tokens only four sums.
#pragma once
#include "gemm_weights/tuned/stages.cuh"
#include "gemm_weights/tuned/wgmma_from_registers.cuh"

constexpr int TURN_SLICES = TURN_CHUNKS * CHUNK_SLICES;
constexpr int SPAN_SLICES = CHUNKS_PER_SPAN * CHUNK_SLICES;
constexpr int TURN_SPANS = ceil_div(TURN_CHUNKS, CHUNKS_PER_SPAN);
static_assert(!SCALES_SUMS || (GROUP == SPAN_COLUMNS && TURN_SLICES >= SPAN_SLICES),
              "a turn must have whole groups");

// Two batches are in registers at a time. Larger ones are no faster, and run out of registers.
constexpr int BATCH_SLICES = 2;

// A thread has this row of the weights and the next. Sum i belongs to the one that row_of_sum says.
__device__ inline int even_row_of(int warp, Tile tile) {
  return first_row_of(warp % (4 * PANELS), tile) + 2 * lane_group();
}

__device__ constexpr int row_of_sum(int i) { return i / 2 % 2; }

struct RowSums {
  float at[SUMS_PER_THREAD];
  RowEnding endings[2];  // asked for before the loop, since a load from memory takes a microsecond
};

struct ConvertingLoop {
  const Arguments& args;
  int warp;
  uint32_t panel = warp / 4u % PANELS;
  uint32_t team = TEAMS > 1 ? warp / 4u / PANELS : 0;
  RowSums sums;

  template <typename Shared>
  __device__ ConvertingLoop(Shared&, const Arguments& args, int warp) : args(args), warp(warp) {}

  template <int Pauses, typename Meanwhile>
  __device__ void multiply(Consumer<WeightsRing>& consumer, Work work, Meanwhile) {
    const int row = even_row_of(warp, work.tile);
    sums = {{}, {args.operands.ending(row), args.operands.ending(row + 1)}};
    pin(sums.at);

    const int turns = count_turns(work);
    int in_use = 0;
#pragma unroll 1
    for (int turn = 0; turn < turns; ++turn) {
      const int stage = consumer.wait_for_stage();
      take_turn(consumer, stage, [&] {
        if (turn > 0) consumer.release(in_use);
      });
      in_use = stage;
    }
    wait_for_wgmma_batches<0>();
    pin(sums.at);
    if (turns > 0) consumer.release(in_use);
  }

  // One in each step, unless K ends before this team's part of the last.
  __device__ int count_turns(Work work) const {
    const int last_step = work.first_step + work.steps - 1;
    const int last_turn = last_step * CHUNKS_PER_STEP + team * TURN_CHUNKS;
    return TEAMS > 1 && last_turn >= args.chunks ? work.steps - 1 : work.steps;
  }

  // Calls `release_previous` as soon as no product reads the stage before this one.
  template <typename Release>
  __device__ void take_turn(Consumer<WeightsRing>& consumer, int stage, Release release_previous) {
    const WeightStage& weights = consumer.ring.stages[stage].a;
    const uint32_t to_stage = stage * (sizeof(WeightsRing::Stage) / 16);
    const uint32_t to_turn = team * TokenStage::offset_of(TURN_SLICES);
    const uint64_t tokens = move_descriptor(consumer.first_b, to_stage + to_turn);

    Share shares[TURN_CHUNKS];
#pragma unroll
    for (int chunk = 0; chunk < TURN_CHUNKS; ++chunk) {
      const int span = team * TURN_SPANS + chunk / CHUNKS_PER_SPAN;
      shares[chunk].load(&weights.codes[panel][team * TURN_CHUNKS + chunk],
                         &weights.scales[panel][span], threadIdx.x % PANEL_THREADS);
    }

    float of_groups[TURN_SPANS][SUMS_PER_THREAD];
#pragma unroll
    for (int first = 0; first < TURN_SLICES; first += BATCH_SLICES) {
      auto& target = SCALES_SUMS ? of_groups[first / SPAN_SLICES] : sums.at;
      start_batch(target, shares[first / CHUNK_SLICES], first, tokens);
      wait_for_wgmma_batches<1>();  // the batch before has given its registers back
      if (first == 0) release_previous();
    }

    if constexpr (SCALES_SUMS) {
      wait_for_wgmma_batches<0>();
#pragma unroll
      for (int group = 0; group < TURN_SPANS; ++group) {
        add_scaled(of_groups[group], shares[group * CHUNKS_PER_SPAN].scales_of(0));
      }
    }
  }

  __device__ static void start_batch(float (&target)[SUMS_PER_THREAD], const Share& share,
                                     int first_slice, uint64_t tokens) {
    Pair a[BATCH_SLICES][4];
#pragma unroll
    for (int i = 0; i < BATCH_SLICES; ++i) {
      const int slice = (first_slice + i) % CHUNK_SLICES;
      SCALES_SUMS ? share.convert(a[i], slice) : share.dequantize(a[i], slice);
    }
    pin_operands(a);

    open_wgmma_batch();
#pragma unroll
    for (int i = 0; i < BATCH_SLICES; ++i) {
      // Added in 64 bits, this is one instruction. move_descriptor would be three.
      const uint64_t b = tokens + TokenStage::offset_of(first_slice + i);
      const bool begins_group = SCALES_SUMS && (first_slice + i) % SPAN_SLICES == 0;
      begins_group ? wgmma_anew(target, a[i], b) : wgmma(target, a[i], b);
    }
    close_wgmma_batch();
  }

  __device__ void add_scaled(float (&of_group)[SUMS_PER_THREAD], Pair scales) {
    pin(of_group);
#pragma unroll
    for (int i = 0; i < SUMS_PER_THREAD; ++i) {
      sums.at[i] = fmaf(of_group[i], float_of(scales, row_of_sum(i)), sums.at[i]);
    }
  }
};
