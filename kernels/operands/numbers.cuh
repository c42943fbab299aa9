// The real types in which scales and thresholds may come. -DSOURCE names one.
#pragma once
#include "common/types.cuh"

struct Half {
  uint16_t bits;

  __device__ operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
};

// bfloat16 is the upper half of a float.
struct BHalf {
  uint16_t bits;

  __device__ operator float() const { return __uint_as_float(uint32_t{bits} << 16); }
};

using Source = SOURCE;
