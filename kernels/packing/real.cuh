// Every input type as a float or a double that rounds as the input itself does.
#pragma once

#include "common/types.cuh"

struct float16 {
  uint16_t bits;
};

__device__ inline float as_real(float value) { return value; }
__device__ inline double as_real(double value) { return value; }

__device__ inline float as_real(float16 value) {
  float widened;
  asm("cvt.f32.f16 %0, %1;" : "=f"(widened) : "h"(value.bits));
  return widened;
}

template <typename Integer>
__device__ inline auto as_real(Integer value) {
  if constexpr (sizeof(Integer) <= 2) {
    return static_cast<float>(value);
  } else {
    // A double would round a longer integer. Fold the 11 bits that it lacks into the bit above.
    const double nearest = value;
    if (fabs(nearest) < 0x1p53) return nearest;
    return static_cast<double>((value | ((value & 0x7ff) + 0x7ff)) >> 11 << 11);
  }
}
