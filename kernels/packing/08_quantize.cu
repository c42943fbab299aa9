// Quantise, second pass: divide each value by its block's scale, round it and pack it.
// Needs SATURATE to be 1: a block's largest value can land a little past the format's.
#include "blocks.cuh"
#include "encode_float.cuh"

template <typename Real>
__device__ inline uint32_t encode_scaled(Real value, float scale, uint64_t seed, int64_t index) {
  if (!NAN_CODE && scale != scale) return 0;
  if (isfinite(value)) return encode_float(value / scale, seed, index);
  // Infinity is not clipped, which would pass it off as the block's largest value.
  return (isinf(value) ? OVERFLOW_CODE : NAN_CODE) | (sign_of(value) << SIGN_POSITION);
}

// Asking for only 4 blocks an SM leaves enough registers that sm_120 spills none.
extern "C" __global__ void __launch_bounds__(THREADS, 4)
quantize(const VALUE* __restrict__ values, int64_t count, int64_t columns,
         const float* __restrict__ scales, uint64_t seed, uint8_t* __restrict__ packed) {
  Quad<VALUE> loaded[QUADS_PER_THREAD];
#pragma unroll
  for (int turn = 0; turn < QUADS_PER_THREAD; ++turn) {
    loaded[turn] = load_quad(values, count, own_quad(turn));
  }

#pragma unroll
  for (int turn = 0; turn < QUADS_PER_THREAD; ++turn) {
    const int64_t quad = own_quad(turn);
    if (4 * quad >= count) return;
    const Quad<int64_t> blocks = blocks_of_quad(quad, count, columns);
    uint32_t codes = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const auto value = as_real(loaded[turn].values[i]);
      codes |= encode_scaled(value, scales[blocks.values[i]], seed, 4 * quad + i) << (BITS * i);
    }
    store_codes(packed, count, quad, codes);
  }
}
