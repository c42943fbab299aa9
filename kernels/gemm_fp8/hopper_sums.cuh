// One tile of FP8 products on the Hopper pipeline, with its scales.
//
// wgmma's "float32" sum keeps only 13 fraction bits. With -DPROMOTED=1 it starts from zero for each
// step of 128 values, and CUDA cores add those pieces in true float32.
// -DB_SCALES_SHARED=1 promises that each 128 rows of B share their scales.
#pragma once
#include "common/hopper_results.cuh"
#include "gemm_fp8/scales.cuh"

static_assert(PROMOTED || SCALING != EACH_STEP, "only a promotion can apply a step's scales");

struct Fp8Sums {
  // There are registers for the totals and half as many again, so a wide tile goes in two parts.
  static constexpr int PART_N = TILE_N < 128 ? TILE_N : 128;
  static constexpr int PARTS = TILE_N / PART_N;
  static constexpr int PART_SUMS = SUMS_PER_THREAD / PARTS;

  Scales a_scales;
  Scales b_scales;
  int m;
  int n;
  float totals[SUMS_PER_THREAD] = {};
  EdgeValues<float> scales = {};
  float part_scales[PARTS] = {};  // B's, where they are shared

  __device__ void load_scales(int first_row, int first_col, int step) {
    scales.load(first_row, first_col, m, n, [&](int row) { return a_scales.at(row, step); },
                [&](int col) { return B_SCALES_SHARED ? 1 : b_scales.at(col, step); });
#pragma unroll
    for (int part = 0; B_SCALES_SHARED && part < PARTS; ++part) {
      part_scales[part] = b_scales.at(min(first_col + part * PART_N, n - 1), step);
    }
  }

  __device__ float b_scale(int i) {
    return B_SCALES_SHARED ? part_scales[i / PART_SUMS] : scales.col_of(i);
  }

  // `meanwhile` is as in Consumer::multiply_tile. A promoting warp has no time for it.
  template <int Pauses, typename Meanwhile>
  __device__ void multiply(Consumer& consumer, Tile tile, int steps, Meanwhile meanwhile) {
    if (SCALING == AT_THE_END) load_scales(consumer.first_row(tile), tile.col, 0);
    if constexpr (PROMOTED) {
      multiply_and_promote(consumer, tile, steps);
    } else {
      consumer.multiply_tile<Pauses>(totals, steps, meanwhile);
    }
  }

  // While one warpgroup adds up its part, the other one has the tensor cores.
  __device__ void multiply_and_promote(Consumer& consumer, Tile tile, int steps) {
#pragma unroll
    for (float& total : totals) total = 0;
    float sums[PART_SUMS];
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      if (SCALING == EACH_STEP) load_scales(consumer.first_row(tile), tile.col, step);
      const int stage = consumer.wait_for_stage();
#pragma unroll
      for (int part = 0; part < PARTS; ++part) {
        consumer.start_products(sums, stage, part * PART_N, false);
        wait_for_wgmma_batches<0>();
        pin(sums);
        if (part == PARTS - 1) consumer.release(stage);
#pragma unroll
        for (int j = 0; j < PART_SUMS; ++j) {
          const int i = part * PART_SUMS + j;
          const float col_scale = SCALING == EACH_STEP ? b_scale(i) : 1;
          totals[i] = promote(totals[i], sums[j], scales.row_of(i), col_scale);
        }
      }
    }
  }

  // Ask for results in order: see EdgeValues::col_of.
  __device__ float result(int i) {
    return finish(totals[i], scales.row_of(i), SCALING == AT_THE_END ? b_scale(i) : 1);
  }
};
