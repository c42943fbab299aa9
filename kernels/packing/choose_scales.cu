// Between 07_block_maxima.cu and 08_quantize.cu: each block's maximum becomes its scale.
// The user's `scales` may be E8M0 codes, so the second pass gets floats, in place of the maxima.
#include "scale_rule.cuh"

extern "C" __global__ void choose_scales(uint32_t* maxima, int64_t blocks, void* scales) {
  const int64_t block = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (block >= blocks) return;
  const float scale = scale_for(maxima[block]);
  store_scale(scales, block, scale);
  maxima[block] = __float_as_uint(scale);
}
