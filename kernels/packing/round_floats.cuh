// Four finite floats to four packed codes: to nearest-even, saturating.
// It gives the codes of encode_float.cuh in far fewer instructions, since it has just one mode.
// Needs the format (see float_format.cuh), BITS and SCALE_RULE.
#pragma once

#include "float_format.cuh"
#include "scheme.cuh"

// From sm_89 on, one instruction converts two values to FP8. Its first operand is the high one.
__device__ inline uint32_t convert_pair(float low, float high) {
  uint16_t pair;
  if constexpr (EXPONENT_BITS == 4) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

// Elsewhere the adder does the rounding. Add a power of two so large that the sum's last bit is
// worth one step between codes, and take it away again.
__device__ inline uint32_t round_magnitude(float value) {
  constexpr int DROPPED_BITS = 23 - MANTISSA_BITS;
  constexpr uint32_t SMALLEST_NORMAL = (127 + MIN_EXPONENT) << 23;
  // Only a coarse scale can leave a value so large that it would round past the last code.
  const float magnitude =
      IS_MX || IS_NVFP4 ? fminf(fabsf(value), decode_float(MAX_CODE)) : fabsf(value);
  const uint32_t exponent_only = __float_as_uint(value) & 0x7f800000;
  const float power = __uint_as_float(max(exponent_only, SMALLEST_NORMAL));
  const float sum = fmaf(power, 1 << DROPPED_BITS, magnitude);
  const float rounded = fmaf(power, -(1 << DROPPED_BITS), sum);

  // As `decode_float`, backwards: under the format's bias, a float's two fields are the code.
  return __float_as_uint(rounded * __uint_as_float(BIAS << 23)) >> DROPPED_BITS;
}

__device__ inline uint32_t round_quad(const float (&values)[4]) {
  if constexpr (BITS == 8 && __CUDA_ARCH__ >= 890) {
    return convert_pair(values[0], values[1]) | convert_pair(values[2], values[3]) << 16;
  } else {
    constexpr uint32_t EACH_CODE = 1 | 1 << BITS | 1 << (2 * BITS) | 1 << (3 * BITS);
    uint32_t magnitudes = 0;
    uint32_t tops = 0;  // the top BITS bits of each float, which start with its sign
#pragma unroll
    for (int i = 3; i >= 0; --i) {
      magnitudes = (magnitudes << BITS) + round_magnitude(values[i]);
      tops = __funnelshift_l(__float_as_uint(values[i]), tops, BITS);
    }
    return magnitudes | (tops & (EACH_CODE << SIGN_POSITION));
  }
}
