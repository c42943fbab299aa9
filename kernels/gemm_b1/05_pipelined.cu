// Rung 5: the next tiles load while this one is multiplied.
// Rung 4 takes turns between loading and multiplying, and reads its fragments word by word. Here
// cp.async runs two steps ahead, into swizzled tiles, and one ldmatrix reads four words a lane.
#include "common/swizzled_ring.cuh"
#include "common/warp_tile.cuh"
#include "gemm_b1/bit_sums.cuh"

extern "C" __global__ __launch_bounds__(THREADS) void gemm_b1_pipelined(
    const uint4* a_bits, const uint4* b_bits, const int* a_ones, const int* b_ones, int* c, int m,
    int n, int k) {
  const Operand a = bit_operand(a_bits, m, k);
  const Operand b = bit_operand(b_bits, n, k);
  const Tile tile = tile_of_block(TILE, TILE, n);
  auto& ring = dynamic_shared<SwizzledRing<TILE>>();

  WarpTile<int> both;
  ring.start(a, b, tile);
  for (int step = 0; step < a.steps(); ++step) {
    const auto& stage = ring.wait_for(a, b, tile, step);
    both.multiply(stage.a, stage.b, mma_and_popc);
  }

  both.for_each_inside(tile, m, n, [&](int row, int col, int count) {
    const int ones = OP != AND ? a_ones[row] + b_ones[col] : 0;
    c[int64_t{row} * n + col] = from_and(count, ones, k);
  });
}
