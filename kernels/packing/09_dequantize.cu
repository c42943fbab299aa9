// Dequantise: unpack each code, take off its block's zero point, and multiply by its scale.
// Needs IS_INTEGER and the format, and the types SCALE and ZERO_POINT.
#include "blocks.cuh"

#if IS_INTEGER
__device__ inline float value_of(uint32_t code) {
  constexpr int SIGN_BIT = IS_SIGNED ? 1 << (BITS - 1) : 0;
  return static_cast<int>(code ^ SIGN_BIT) - SIGN_BIT;
}
#else
#include "float_format.cuh"
__device__ inline float value_of(uint32_t code) { return decode_float(code); }
#endif

// `zero_points` and `tensor_scale` may be null. `values` starts on a 16-byte boundary.
extern "C" __global__ void __launch_bounds__(THREADS, 4)
dequantize(float* __restrict__ values, int64_t count, int64_t columns,
           const uint8_t* __restrict__ storage, int64_t storage_bytes, int64_t first_bit,
           const SCALE* __restrict__ scales, const ZERO_POINT* __restrict__ zero_points,
           const float* __restrict__ tensor_scale) {
  uint32_t codes[QUADS_PER_THREAD];
#pragma unroll
  for (int turn = 0; turn < QUADS_PER_THREAD; ++turn) {
    codes[turn] = load_32_bits(storage, storage_bytes, first_bit + own_quad(turn) * 4 * BITS);
  }
  const float factor = tensor_scale ? *tensor_scale : 1;

#pragma unroll
  for (int turn = 0; turn < QUADS_PER_THREAD; ++turn) {
    const int64_t quad = own_quad(turn);
    if (4 * quad >= count) return;
    const Quad<int64_t> blocks = blocks_of_quad(quad, count, columns);
    Quad<float> restored;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int64_t block = blocks.values[i];
      float value = value_of((codes[turn] >> (BITS * i)) & low_bits(BITS));
      if (IS_INTEGER && zero_points) value -= zero_points[block];
      restored.values[i] = value * (factor * static_cast<float>(as_real(scales[block])));
    }
    store_floats(values, count, quad, restored);
  }
}
