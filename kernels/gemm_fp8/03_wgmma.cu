// Rung 3: TMA and wgmma, on the very pipeline of the 1-bit GEMM.
// wgmma is Hopper's only way to its FP8 tensor cores. Results go straight from registers to C.
#include "gemm_fp8/hopper_sums.cuh"

extern "C" PIPELINE_KERNEL void gemm_fp8_wgmma(
    const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b, SCALE_PARAMETERS(a),
    SCALE_PARAMETERS(b), Output* c, int m, int n, int k) {
  const int steps = ceil_div(k, STEP_BYTES);

  auto consume = [&](Consumer& consumer) {
    Fp8Sums sums{GATHER_SCALES(a), GATHER_SCALES(b), m, n};
    for_each_tile(m, n, [&](Tile tile) {
      sums.multiply<1>(consumer, tile, steps, [](int) {});
      store_from_registers(c, consumer.first_row(tile), tile.col, m, n,
                           [&](int i) { return OUTPUT::one(sums.result(i)); });
    });
  };
  run_pipeline(dynamic_shared<Ring>(), a, b, m, n, steps, consume, [] {});
}
