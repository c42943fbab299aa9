// The GPU's own conversion from float32 to FP8, to compare ours with. Needs FORMAT: e4m3 or e5m2.
// It has one mode: to nearest-even, saturating. One instruction converts two values.
#include "common/types.cuh"

extern "C" __global__ void hardware_convert(const float* values, int64_t count, uint8_t* codes) {
  const int64_t i = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i >= count) return;
  uint16_t pair;
  asm("cvt.rn.satfinite." AS_TEXT(FORMAT) "x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(values[i]));
  codes[i] = pair;
}
