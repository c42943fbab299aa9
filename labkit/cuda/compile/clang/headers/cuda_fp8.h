// Stands in for CUDA's header: E4M3 and E5M2, alone and in twos and fours, by sm_89's conversions.
#pragma once
#include "cuda_bf16.h"

using __nv_fp8_storage_t = unsigned char;
using __nv_fp8x2_storage_t = unsigned short;
using __nv_fp8x4_storage_t = unsigned;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

#define LABKIT_TO_FP8(name, From)                                                       \
  LABKIT_ANYWHERE name(From __a, __nv_saturation_t __saturation, __nv_fp8_interpretation_t __format)

LABKIT_TO_FP8(unsigned char __nv_cvt_float_to_fp8, float) {
  unsigned short __two;
  if (__format == __NV_E4M3) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(__two) : "f"(0.f), "f"(__a));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(__two) : "f"(0.f), "f"(__a));
  }
  // The code after the largest is NaN in one format, and infinity in the other.
  const bool __overflows = __format == __NV_E4M3 ? fabsf(__a) > 464 : fabsf(__a) >= 61440;
  return __two + (__saturation == __NV_NOSAT && __overflows);
}
LABKIT_TO_FP8(unsigned char __nv_cvt_double_to_fp8, double) {
  return __nv_cvt_float_to_fp8(labkit_sticky_float(__a), __saturation, __format);
}
LABKIT_TO_FP8(unsigned char __nv_cvt_halfraw_to_fp8, __half_raw) {
  return __nv_cvt_float_to_fp8(__half(__a), __saturation, __format);
}
LABKIT_TO_FP8(unsigned char __nv_cvt_bfloat16raw_to_fp8, __nv_bfloat16_raw) {
  return __nv_cvt_float_to_fp8(__nv_bfloat16(__a), __saturation, __format);
}
LABKIT_TO_FP8(unsigned short __nv_cvt_float2_to_fp8x2, float2) {
  return __nv_cvt_float_to_fp8(__a.x, __saturation, __format) |
         __nv_cvt_float_to_fp8(__a.y, __saturation, __format) << 8;
}
LABKIT_TO_FP8(unsigned short __nv_cvt_halfraw2_to_fp8x2, __half2_raw) {
  return __nv_cvt_float2_to_fp8x2(__half22float2(__a), __saturation, __format);
}

LABKIT_ANYWHERE __half2_raw __nv_cvt_fp8x2_to_halfraw2(unsigned short __two,
                                                       __nv_fp8_interpretation_t __format) {
  unsigned __halves;
  if (__format == __NV_E4M3) {
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(__halves) : "h"(__two));
  } else {
    asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(__halves) : "h"(__two));
  }
  return __builtin_bit_cast(__half2_raw, __halves);
}
LABKIT_ANYWHERE __half_raw __nv_cvt_fp8_to_halfraw(unsigned char __code,
                                                   __nv_fp8_interpretation_t __format) {
  return {__nv_cvt_fp8x2_to_halfraw2(__code, __format).x};
}

#define LABKIT_FP8_TYPES(one, two, four, format)                                                   \
  struct one {                                                                                     \
    unsigned char __x;                                                                             \
    one() = default;                                                                               \
    LABKIT_ANYWHERE explicit one(float __a)                                                        \
        : __x(__nv_cvt_float_to_fp8(__a, __NV_SATFINITE, format)) {}                               \
    template <class __T, labkit_only_if<__is_arithmetic(__T)> = 0>                                 \
    LABKIT_ANYWHERE explicit one(__T __a) : one(labkit_sticky_float(__a)) {}                       \
    LABKIT_ANYWHERE explicit operator __half() const {                                             \
      return __nv_cvt_fp8_to_halfraw(__x, format);                                                 \
    }                                                                                              \
    LABKIT_ANYWHERE explicit operator __nv_bfloat16() const { return float(operator __half()); }   \
    template <class __T, labkit_only_if<__is_arithmetic(__T)> = 0>                                 \
    LABKIT_ANYWHERE explicit operator __T() const { return float(operator __half()); }             \
  };                                                                                               \
  struct two {                                                                                     \
    unsigned short __x;                                                                            \
    two() = default;                                                                               \
    LABKIT_ANYWHERE explicit two(float2 __a)                                                       \
        : __x(__nv_cvt_float2_to_fp8x2(__a, __NV_SATFINITE, format)) {}                            \
    LABKIT_ANYWHERE explicit two(__half2 __a) : two(__half22float2(__a)) {}                        \
    LABKIT_ANYWHERE explicit two(__nv_bfloat162 __a) : two(__bfloat1622float2(__a)) {}             \
    LABKIT_ANYWHERE explicit operator __half2() const {                                            \
      return __nv_cvt_fp8x2_to_halfraw2(__x, format);                                              \
    }                                                                                              \
    LABKIT_ANYWHERE explicit operator float2() const { return __half22float2(operator __half2()); } \
  };                                                                                               \
  struct four {                                                                                    \
    unsigned __x;                                                                                  \
    four() = default;                                                                              \
    LABKIT_ANYWHERE explicit four(float4 __a)                                                      \
        : __x(two(float2{__a.x, __a.y}).__x | unsigned(two(float2{__a.z, __a.w}).__x) << 16) {}    \
    LABKIT_ANYWHERE explicit operator float4() const {                                             \
      const __half2 __low = __nv_cvt_fp8x2_to_halfraw2(__x, format);                               \
      const __half2 __high = __nv_cvt_fp8x2_to_halfraw2(__x >> 16, format);                        \
      return {__low.x, __low.y, __high.x, __high.y};                                               \
    }                                                                                              \
  };
LABKIT_FP8_TYPES(__nv_fp8_e4m3, __nv_fp8x2_e4m3, __nv_fp8x4_e4m3, __NV_E4M3)
LABKIT_FP8_TYPES(__nv_fp8_e5m2, __nv_fp8x2_e5m2, __nv_fp8x4_e5m2, __NV_E5M2)
