// Unpack floats: codes of BITS bits each in, float32 out.
// Most of the traffic is the output, so each thread writes whole 128-bit vectors.
#include "float_format.cuh"
#include "quad.cuh"

// `values` starts on a 16-byte boundary.
extern "C" __global__ void __launch_bounds__(THREADS)
unpack_floats(const uint8_t* __restrict__ storage, int64_t storage_bytes, int64_t first_bit,
              int64_t count, float* __restrict__ values) {
  uint32_t codes[QUADS_PER_THREAD];
#pragma unroll
  for (int turn = 0; turn < QUADS_PER_THREAD; ++turn) {
    codes[turn] = load_32_bits(storage, storage_bytes, first_bit + own_quad(turn) * 4 * BITS);
  }

#pragma unroll
  for (int turn = 0; turn < QUADS_PER_THREAD; ++turn) {
    const int64_t quad = own_quad(turn);
    Quad<float> decoded;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      decoded.values[i] = decode_float((codes[turn] >> (BITS * i)) & low_bits(BITS));
    }
    store_floats(values, count, quad, decoded);
  }
}
