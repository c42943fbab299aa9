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
      : ChainedLoop(shared, args, warp), scales{{shared.scales}, args, warp} {}

  template <int Pauses, typename Consumer, typename Meanwhile>
  __device__ void multiply(Consumer& consumer, Work work, Meanwhile meanwhile) {
    if constexpr (PROMOTED) {
      for_each_strip<Pauses>(meanwhile);  // a promoting warp has no time for it later
      multiply_and_promote(consumer, work.steps);
    } else {
      ChainedLoop::multiply<Pauses>(consumer, work, meanwhile);
    }
    if constexpr (SCALING == AT_THE_END) {
      scales.wait();
      scales.are_moderate() ? scale_sums<true>() : scale_sums<false>();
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
    float pieces[PART_SUMS];
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const int stage = consumer.wait_for_stage();
      consumer.start_products(pieces, stage, 0, false);
      // The scales are looked at while those products are in flight.
      if (SCALING == EACH_STEP) scales.wait();
      if (__builtin_expect(SCALING != EACH_STEP || scales.are_moderate(), true)) {
        promote_step<true>(consumer, stage, pieces);
      } else {
        promote_step<false>(consumer, stage, pieces);
      }
      if (SCALING == EACH_STEP) scales.release();
    }
  }

  // The products of the first part have been started.
  template <bool Moderate, typename Consumer>
  __device__ void promote_step(Consumer& consumer, int stage, float (&pieces)[PART_SUMS]) {
    constexpr bool SCALED = SCALING == EACH_STEP;
#pragma unroll
    for (int part = 0; part < PARTS; ++part) {
      if (part > 0) consumer.start_products(pieces, stage, part * PART_N, false);
      const float of_rows[2] = {SCALED ? scales.a_scale(0) : 1, SCALED ? scales.a_scale(2) : 1};
      const float of_part = SCALED && B_SCALES_SHARED ? scales.b_scale(part * PART_SUMS) : 1;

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
  }
};
