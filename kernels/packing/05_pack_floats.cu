// Pack floats: round ordinary numbers to a minifloat format, and pack the codes at BITS bits each.
// A thread owns a quad of 4 elements, so a warp's float32 loads are one unbroken run.
#include "encode_float.cuh"
#include "quad.cuh"

// Sets *found_nan if the format has no code for NaN and some value is one.
extern "C" __global__ void __launch_bounds__(THREADS)
pack_floats(const VALUE* __restrict__ values, int64_t count, uint64_t seed,
            uint8_t* __restrict__ packed, uint32_t* found_nan) {
  // All the loads are issued before the first is needed.
  Quad<VALUE> loaded[QUADS_PER_THREAD];
#pragma unroll
  for (int turn = 0; turn < QUADS_PER_THREAD; ++turn) {
    loaded[turn] = load_quad(values, count, own_quad(turn));
  }

  bool saw_nan = false;
#pragma unroll
  for (int turn = 0; turn < QUADS_PER_THREAD; ++turn) {
    const int64_t quad = own_quad(turn);
    uint32_t codes = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const auto value = as_real(loaded[turn].values[i]);
      saw_nan |= value != value;
      codes |= encode_float(value, seed, 4 * quad + i) << (BITS * i);
    }
    store_codes(packed, count, quad, codes);
  }

  // The flag is in host memory, a long way off, so only one lane of a warp reports.
  if (!NAN_CODE && __any_sync(ALL_LANES, saw_nan) && threadIdx.x % WARP_SIZE == 0) *found_nan = 1;
}
