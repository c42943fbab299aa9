// The main loop of the FP8 GEMM on the Hopper pipeline. It leaves sums that are already scaled.
//
// wgmma's "float32" sum keeps only 13 fraction bits. With -DPROMOTED=1 it starts from zero for each
// step of 128 values, and CUDA cores add those pieces in true float32.
//
// Options: STEPS_AT_ONCE. A narrow tile's step is over sooner than the wait for it, so several are
// started together. Their pieces are still added in order, so the results are the same.
#pragma once
#include "common/pipeline/main_loop.cuh"
#include "gemm_fp8/scale_ring.cuh"

static_assert(PROMOTED || SCALING != EACH_STEP, "only a promotion can apply a step's scales");
static_assert(SCALING != ON_LOAD, "the tensor cores take the codes as they are");
static_assert(SCALING != EACH_STEP || SLOT_STEPS % STEPS_AT_ONCE == 0, "they must share a slot");

struct ScaledLoop : ChainedLoop<float> {
  // There are registers for 192 sums and pieces, so a wide tile goes in two parts.
  static constexpr int PARTS = TILE_N > 192 ? 2 : 1;
  static constexpr int PART_SUMS = SUMS_PER_THREAD / PARTS;
  static constexpr bool SCALED = SCALING == EACH_STEP;

  ScaleReader reader;

  template <typename Shared>
  __device__ ScaledLoop(Shared& shared, const Arguments& args, int warp)
      : ChainedLoop(shared, args, warp), reader{shared.scales, warp} {}

  template <int Pauses, typename Consumer, typename Meanwhile>
  __device__ void multiply(Consumer& consumer, Work work, Meanwhile meanwhile) {
    if constexpr (PROMOTED) {
      for_each_strip<Pauses>(meanwhile);  // a promoting warp has no time for it later
      multiply_and_promote(consumer, work.steps);
    } else {
      ChainedLoop::multiply<Pauses>(consumer, work, meanwhile);
    }
    scale_at_the_end();
  }

  __device__ void scale_at_the_end() {
    if constexpr (SCALING == AT_THE_END) {
      reader.wait() ? scale_sums<true>() : scale_sums<false>();
      reader.release();
    }
  }

  template <bool Moderate>
  __device__ void scale_sums() {
    const SumScales scales = reader.of_step(0);
#pragma unroll
    for (int i = 0; i < SUMS_PER_THREAD; ++i) {
      sums[i] = finish<Moderate>(sums[i], scales.a(i), scales.b(i));
    }
  }

  template <typename Consumer>
  __device__ void multiply_and_promote(Consumer& consumer, int steps) {
#pragma unroll
    for (float& sum : sums) sum = 0;
    int step = 0;
    bool moderate = !SCALED || reader.wait();
#pragma unroll 1
    for (; step + STEPS_AT_ONCE <= steps && moderate; step += STEPS_AT_ONCE) {
      moderate = promote_steps<STEPS_AT_ONCE, true>(consumer, step, steps);
    }
    // The slow way is for the steps left over, and for all after a scale that is not moderate.
#pragma unroll 1
    for (; (SCALED || STEPS_AT_ONCE > 1) && step < steps; ++step) {
      promote_steps<1, false>(consumer, step, steps);
    }
    if (SCALED && steps % SLOT_STEPS != 0) reader.release();
  }

  // While one warpgroup adds up its pieces, the other one has the tensor cores. Returns false on
  // reaching a slot whose scales are not moderate.
  template <int Steps, bool Moderate, typename Consumer>
  __device__ bool promote_steps(Consumer& consumer, uint32_t first_step, int steps) {
    // Read any later, the scales would hold up the products that are issued after them.
    SumScales scales[Steps] = {};
#pragma unroll
    for (int step = 0; SCALED && step < Steps; ++step) {
      scales[step] = reader.of_step(first_step + step);
    }

    const bool ends_slot = SCALED && (first_step + Steps) % SLOT_STEPS == 0;
    bool next_is_moderate = true;
    int stages[Steps];
    float pieces[Steps][PART_SUMS];
#pragma unroll
    for (int part = 0; part < PARTS; ++part) {
#pragma unroll
      for (int step = 0; step < Steps; ++step) {
        if (part == 0) stages[step] = consumer.wait_for_stage();
        consumer.start_products(pieces[step], stages[step], part * TILE_N / PARTS, false);
      }

      // The next step's barriers are seen to while the last products are in flight.
      if (part == PARTS - 1) consumer.look_ahead();
      if (part == PARTS - 1 && ends_slot) {
        if (!BY_COLUMN) reader.release();
        if (first_step + Steps < steps) next_is_moderate = reader.wait(BY_COLUMN);
      }

      wait_for_wgmma_batches<0>();
#pragma unroll
      for (int step = 0; step < Steps; ++step) {
        pin(pieces[step]);
        if (part == PARTS - 1) consumer.release(stages[step]);
      }
#pragma unroll
      for (int step = 0; step < Steps; ++step) add<Moderate>(part, pieces[step], scales[step]);
    }
    if (ends_slot && BY_COLUMN) reader.release();
    return next_is_moderate;
  }

  template <bool Moderate>
  __device__ void add(int part, const float (&pieces)[PART_SUMS], const SumScales& scales) {
#pragma unroll
    for (int j = 0; j < PART_SUMS; ++j) {
      const int i = part * PART_SUMS + j;
      sums[i] = promote<Moderate>(sums[i], pieces[j], scales.a(i), scales.b(i));
    }
  }
};
