// Rung 2: tensor cores multiply the codes as they are, through mma.sync m16n8k32.
// 32 FP8 values are as long as 256 bits, so this is the 1-bit GEMM's rung 5 with another
// instruction. sm_89 and sm_120 have it in hardware. Hopper converts to halves first: see the SASS.
//
// With -DPROMOTED=1, each step's sum starts from zero and is added to a float32 total.
#include "common/swizzled_ring.cuh"
#include "common/warp_tile.cuh"
#include "gemm_fp8/scales.cuh"

static_assert(SCALING != ON_LOAD, "the tensor cores take the codes as they are");

extern "C" __global__ __launch_bounds__(THREADS) void gemm_fp8_mma(
    const uint4* a_codes, const uint4* b_codes, SCALE_PARAMETERS(a), SCALE_PARAMETERS(b), Output* c,
    int m, int n, int k) {
  const Operand a = fp8_operand(a_codes, m, k);
  const Operand b = fp8_operand(b_codes, n, k);
  const AScales a_scales = SCALE_FIELDS(a);
  const BScales b_scales = SCALE_FIELDS(b);
  const Tile tile = tile_of_block(TILE, TILE, n);
  auto& ring = dynamic_shared<SwizzledRing<TILE>>();

  WarpTile<float> totals;
  ring.start(a, b, tile);
  for (int step = 0; step < a.steps(); ++step) {
    const auto& stage = ring.wait_for(a, b, tile, step);
    if constexpr (PROMOTED) {
      WarpTile<float> sums;
      sums.multiply(stage.a, stage.b, mma_fp8);
      totals.for_each(tile, [&](int row, int col, float& total, int index) {
        const float a_scale = a_scales.of_step(min(row, m - 1), step);
        const float b_scale = b_scales.of_step(min(col, n - 1), step);
        total = promote(total, sums.at(index), a_scale, b_scale);
      });
    } else {
      totals.multiply(stage.a, stage.b, mma_fp8);
    }
  }

  totals.for_each_inside(tile, m, n, [&](int row, int col, float total) {
    const float value = finish(total, a_scales.at_the_end(row), b_scales.at_the_end(col));
    c[int64_t{row} * n + col] = OUTPUT::one(value);
  });
}
