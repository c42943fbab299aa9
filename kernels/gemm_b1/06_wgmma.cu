// Rung 6: TMA loads the tiles, and wgmma multiplies them where they lie.
// In rung 5 every thread works out addresses and carries fragments into registers. Here one thread
// orders whole tiles, and the operands never pass through registers. See hopper_pipeline.cuh.
#include "common/hopper_results.cuh"
#include "gemm_b1/bit_sums.cuh"
#include "gemm_b1/edge_counts.cuh"

extern "C" PIPELINE_KERNEL void gemm_b1_wgmma(
    const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b, const int* a_ones,
    const int* b_ones, int* c, int m, int n, int k) {
  const int steps = ceil_div(k, STEP_BITS);

  auto consume = [&](Consumer& consumer) {
    int both[SUMS_PER_THREAD];
    for_each_tile(m, n, [&](Tile tile) {
      consumer.multiply_tile<1>(both, steps, [](int) {});

      // The tensor cores stand idle until all of this is written.
      const int first_row = consumer.first_row(tile);
      EdgeCounts ones = {};
      if (OP != AND) ones.load(a_ones, b_ones, first_row, tile.col, m, n);
      store_from_registers(c, first_row, tile.col, m, n, [&](int i) {
        return from_and(both[i], ones.row_of(i) + ones.col_of(i), k);
      });
    });
  };
  run_pipeline(dynamic_shared<Ring>(), a, b, m, n, steps, consume, [](int) {});
}
