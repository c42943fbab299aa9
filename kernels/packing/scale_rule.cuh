// From a block's summary to its scale. labkit/formats/scale_rules.py has the same rules in NumPy.
#pragma once

#include "summary.cuh"

constexpr float SMALLEST_SCALE = 0x1p-126f;  // a subnormal one would lose bits
// Just under float's largest value, so that a code times a scale that was rounded up is finite.
constexpr float LARGEST_SPAN = 0x1.fffffp127f;
constexpr uint32_t E4M3_REBIAS = (127 - 7) << 3;  // from a float's top bits to an e4m3 code
constexpr uint32_t E4M3_NAN = 0x7f;

// The scale under which `steps` covers the span. A block of zeros gets 1.
__device__ inline float stretch(float span, float steps, float smallest = SMALLEST_SCALE) {
  return span == 0 ? 1 : fmaxf(span / steps, smallest);
}

__device__ inline float nvfp4_tensor_scale(float largest) {
  return stretch(fminf(largest, LARGEST_SPAN), 6 * 448, 0x1p-120f);
}

#if IS_INTEGER

__device__ inline Divisor finite_divisor(Extremes extremes, Sum sum, uint64_t count, float) {
  const float above = __uint_as_float(extremes.bits[0]);
  if (IS_TERNARY) {
    // To divide by a power of two, multiply by the one with the opposite exponent.
    const float unit = __uint_as_float((254u << 23) - __float_as_uint(units_per_one(extremes)));
    const float mean = static_cast<double>(sum.units) / count * unit;
    return Divisor(above == 0 ? 1 : fmaxf(mean, SMALLEST_SCALE));
  }
  if (!HAS_ZERO_POINT) return Divisor(stretch(fminf(above, LARGEST_SPAN), HIGHEST));
  const float below = __uint_as_float(extremes.bits[SIDES - 1]);
  const bool is_wide = above + below > LARGEST_SPAN;  // then the sum may have overflowed
  const float share = is_wide ? 0.5f : 1;
  float scale = stretch(above * share + below * share, (HIGHEST - LOWEST) * share);
  const float zero_point = clip(rintf(LOWEST + below / scale));
  const float farthest = fmaxf(zero_point - LOWEST, HIGHEST - zero_point);
  if (is_wide) scale = fminf(scale, LARGEST_SPAN / farthest);
  return Divisor(scale, zero_point);
}

#else

__device__ inline Divisor finite_divisor(Extremes extremes, Sum, uint64_t, float tensor_scale) {
  const uint32_t largest = extremes.bits[0];
  if (IS_MX) {
    // The power of two that gives the largest value the format's largest exponent.
    int exponent_field = static_cast<int>(largest >> 23) - MAX_EXPONENT;
    if (THE_SCALE_RULE == ScaleRule::mx_up) {
      const bool would_clip = largest << 9 > __float_as_uint(decode_float(MAX_CODE)) << 9;
      exponent_field += would_clip && largest >> 23 < 254;  // else it could round to infinity
    }
    return Divisor(exponent_field > 0 ? __int_as_float(exponent_field << 23) : 0x1p-127f);
  }
  if (!IS_NVFP4) return Divisor(stretch(__uint_as_float(largest), decode_float(MAX_CODE)));

  // Within e4m3's normal range, rounding to it is rounding to three mantissa bits.
  const float wanted = __uint_as_float(largest) / 6 / tensor_scale;
  const uint32_t bits = __float_as_uint(fminf(fmaxf(wanted, 0x1p-6f), 448));
  const uint32_t rounded = (bits + 0x7ffff + (bits >> 20 & 1)) & 0xfff00000;
  return Divisor(__uint_as_float(rounded), 0, tensor_scale);
}

#endif

// Only ternary needs the `sum` of the block's `count` magnitudes, and only NVFP4 `tensor_scale`.
__device__ inline Divisor divisor_for(Extremes extremes, Sum sum, uint64_t count,
                                      const float* tensor_scale) {
  if (!KEEPS_SPECIALS && max(extremes.bits[0], extremes.bits[SIDES - 1]) == FLOAT_NAN_BITS) {
    return Divisor(__uint_as_float(FLOAT_NAN_BITS));
  }
  return finite_divisor(extremes, sum, count, IS_NVFP4 ? *tensor_scale : 1);
}

// E8M0 and e4m3 codes are fields of the scale's own bits. A zero point takes a byte for now.
__device__ inline void store_divisor(void* scales, uint8_t* zero_points, int64_t block,
                                     Divisor divisor) {
  const uint32_t bits = __float_as_uint(divisor.scale);
  uint8_t* codes = static_cast<uint8_t*>(scales);
  if (IS_MX) codes[block] = bits >> 23;
  else if (IS_NVFP4) codes[block] = min((bits >> 20) - E4M3_REBIAS, E4M3_NAN);
  else static_cast<float*>(scales)[block] = divisor.scale;
  if (HAS_ZERO_POINT) zero_points[block] = static_cast<int>(divisor.zero_point) + OFFSET;
}

__device__ inline Divisor load_divisor(const void* scales, const uint8_t* zero_points,
                                       const float* tensor_scale, int64_t block) {
  if (IS_MX || IS_NVFP4) {
    const uint32_t code = static_cast<const uint8_t*>(scales)[block];
    if (code == (IS_MX ? 0xff : E4M3_NAN)) return Divisor(__uint_as_float(FLOAT_NAN_BITS));
    if (IS_MX) return Divisor(code ? __uint_as_float(code << 23) : 0x1p-127f);
    return Divisor(__uint_as_float((code + E4M3_REBIAS) << 20), 0, *tensor_scale);
  }
  const int8_t zero_point = HAS_ZERO_POINT ? zero_points[block] - OFFSET : 0;
  return Divisor(static_cast<const float*>(scales)[block], zero_point);
}
