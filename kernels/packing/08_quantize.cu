// Quantise, second pass: divide each value by its block's scale, round it and pack it.
#include "blocks.cuh"
#include "scale_rule.cuh"

// Asking for only 4 blocks an SM leaves enough registers that sm_120 spills none.
extern "C" __global__ void __launch_bounds__(THREADS, 4)
quantize(const VALUE* __restrict__ values, int64_t count, int64_t columns,
         const void* __restrict__ scales, const uint8_t* __restrict__ zero_points,
         const float* __restrict__ tensor_scale, uint64_t seed, uint8_t* __restrict__ packed) {
  Quad<VALUE> loaded[QUADS_PER_THREAD];
#pragma unroll
  for (int turn = 0; turn < QUADS_PER_THREAD; ++turn) {
    loaded[turn] = load_quad(values, count, own_quad(turn));
  }

#pragma unroll
  for (int turn = 0; turn < QUADS_PER_THREAD; ++turn) {
    const int64_t quad = own_quad(turn);
    uint32_t codes = 0;
    if (4 * quad < count) {
      const Quad<int64_t> blocks = blocks_of_quad(quad, count, columns);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Divisor divisor = load_divisor(scales, zero_points, tensor_scale, blocks.values[i]);
        const auto value = as_real(loaded[turn].values[i]);
        codes |= encode_scaled(value, divisor, seed, 4 * quad + i) << (BITS * i);
      }
    }
    if (BITS % 2) store_codes_in_pairs(packed, count, quad, codes);
    else store_codes(packed, count, quad, codes);
  }
}
