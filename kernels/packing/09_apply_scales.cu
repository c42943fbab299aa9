// Dequantise: multiply each unpacked value by its block's scale, in place.
// CuPy's own multiplication flushes subnormals to zero, and the smallest MX scale is one.
#include "blocks.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
apply_scales(float* __restrict__ values, int64_t count, int64_t columns,
             const float* __restrict__ scales) {
#pragma unroll
  for (int turn = 0; turn < QUADS_PER_THREAD; ++turn) {
    const int64_t quad = own_quad(turn);
    if (4 * quad >= count) return;
    const Quad<int64_t> blocks = blocks_of_quad(quad, count, columns);
    Quad<float> scaled = load_quad(values, count, quad);
#pragma unroll
    for (int i = 0; i < 4; ++i) scaled.values[i] *= scales[blocks.values[i]];
    store_floats(values, count, quad, scaled);
  }
}
