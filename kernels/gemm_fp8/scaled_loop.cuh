// The main loop of the FP8 GEMM on the Hopper pipeline. It leaves sums that are already scaled.
//
// wgmma's "float32" sum keeps only 13 fraction bits. With -DPROMOTED=1 it starts from zero for each
// step of 128 values, and CUDA cores add those pieces in true float32.
#pragma once
#include "common/pipeline/main_loop.cuh"
#include "gemm_fp8/scale_ring.cuh"

static_assert(PROMOTED || SCALING != EACH_STEP, "only a promotion can apply a step's scales");
static_assert(SCALING != ON_LOAD, "the tensor cores take the codes as they are");

struct ScaledLoop : ChainedLoop<float> {
  // There are registers for the sums and half as many again, so a wide tile goes in two parts.
  static constexpr int PART_N = TILE_N < 128 ? TILE_N : 128;
  static constexpr int PARTS = TILE_N / PART_N;
  static constexpr int PART_SUMS = SUMS_PER_THREAD / PARTS;

  ScaleReader scales;

  template <typename Shared>
  __device__ ScaledLoop(Shared& shared, const Arguments& args, int warp)
      : ChainedLoop(shared, args, warp), scales{{shared.scales}, warp} {}

  template <int Pauses, typename Consumer, typename Meanwhile>
  __device__ void multiply(Consumer& consumer, Work work, Meanwhile meanwhile) {
    if constexpr (PROMOTED) {
      for_each_strip<Pauses>(meanwhile);  // a promoting warp has no time for it later
      multiply_and_promote(consumer, work.steps);
    } else {
      ChainedLoop::multiply<Pauses>(consumer, work, meanwhile);
    }
    if constexpr (SCALING == AT_THE_END) {
      scales.wait_and_check() ? scale_sums<true>() : scale_sums<false>();
      scales.release();
    }
  }

  template <bool Moderate>
  __device__ void scale_sums() {
#pragma unroll
    for (int i = 0; i < SUMS_PER_THREAD; ++i) {
      sums[i] = finish<Moderate>(sums[i], scales.a_scale(i), scales.b_scale(i));
    }
  }

  // While one warpgroup adds up its part, the other one has the tensor cores.
  template <typename Consumer>
  __device__ void multiply_and_promote(Consumer& consumer, int steps) {
#pragma unroll
    for (float& sum : sums) sum = 0;
    // From the first step whose scales are not moderate, the tile goes on the slow way.
    bool moderate = SCALING != EACH_STEP || scales.wait_and_check();
    int left = steps;
#pragma unroll 1
    for (; left > 0 && moderate; --left) moderate = promote_step<true>(consumer, left > 1);
#pragma unroll 1
    for (; SCALING == EACH_STEP && left > 0; --left) promote_step<false>(consumer, left > 1);
  }

  // Returns whether the next step's scales are moderate.
  template <bool Moderate, typename Consumer>
  __device__ bool promote_step(Consumer& consumer, bool has_next) {
    constexpr bool SCALED = SCALING == EACH_STEP;
    const int stage = consumer.wait_for_stage();
    bool next_is_moderate = true;
    float pieces[PART_SUMS];
#pragma unroll
    for (int part = 0; part < PARTS; ++part) {
      consumer.start_products(pieces, stage, part * PART_N, false);

      // These are read while the products are in flight.
      const float of_rows[2] = {SCALED ? scales.a_scale(0) : 1, SCALED ? scales.a_scale(2) : 1};
      const float of_part = SCALED && B_SCALES_SHARED ? scales.b_scale(part * PART_SUMS) : 1;
      if (SCALED && part == PARTS - 1 && has_next) next_is_moderate = scales.wait_and_check(true);

      wait_for_wgmma_batches<0>();
      pin(pieces);
      if (part == PARTS - 1) consumer.release(stage);
#pragma unroll
      for (int j = 0; j < PART_SUMS; ++j) {
        const int i = part * PART_SUMS + j;
        const float of_col = SCALED && !B_SCALES_SHARED ? scales.b_scale(i) : of_part;
        sums[i] = promote<Moderate>(sums[i], pieces[j], of_rows[i / 2 % 2], of_col);
      }
    }
    if (SCALED) scales.release();
    return next_is_moderate;
  }
};
