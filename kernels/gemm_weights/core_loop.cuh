// The product on CUDA cores, as rungs 1 and 2 both compute it. They differ in `read_weights`.
//
// A warp takes four rows of the weights and TOKENS tokens. Its lanes take turns along K, with eight
// columns each.
#pragma once
#include "gemm_weights/operands.cuh"

constexpr int THREADS = 128;
constexpr int WARP_ROWS = 4;
constexpr int BLOCK_WEIGHT_ROWS = THREADS / WARP_SIZE * WARP_ROWS;

// `read_weights(weights, row, column)` gives eight weights as floats.
template <typename Reader>
__device__ void multiply_on_cores(const Operands& operands, Reader read_weights) {
  const int lane = threadIdx.x % WARP_SIZE;
  const Tile tile = tile_of_block(BLOCK_WEIGHT_ROWS, TOKENS, operands.m);
  const int first_row = tile.row + threadIdx.x / WARP_SIZE * WARP_ROWS;
  const int first_token = tile.col;

  float sums[TOKENS][WARP_ROWS] = {};
  for (int column = lane * RUN_COLUMNS; column < operands.k; column += WARP_SIZE * RUN_COLUMNS) {
    float weights[WARP_ROWS][RUN_COLUMNS];
#pragma unroll
    for (int r = 0; r < WARP_ROWS; ++r) {
      read_weights(weights[r], min(first_row + r, operands.n - 1), column);
    }
#pragma unroll
    for (int t = 0; t < TOKENS; ++t) {
      float activations[RUN_COLUMNS];
      load_floats(activations, operands.token(first_token + t) + column);
#pragma unroll
      for (int r = 0; r < WARP_ROWS; ++r) {
#pragma unroll
        for (int i = 0; i < RUN_COLUMNS; ++i) {
          sums[t][r] = fmaf(activations[i], weights[r][i], sums[t][r]);
        }
      }
    }
  }

#pragma unroll
  for (int r = 0; r < WARP_ROWS; ++r) {
    const RowEnding ending = operands.ending(first_row + r);
#pragma unroll
    for (int t = 0; t < TOKENS; ++t) {
      float sum = sums[t][r];
#pragma unroll
      for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2) {
        sum += __shfl_xor_sync(ALL_LANES, sum, distance);
      }
      if (lane == 0) operands.store(first_token + t, first_row + r, ending(sum));
    }
  }
}
