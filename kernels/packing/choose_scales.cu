// Between 07_block_maxima.cu and 08_quantize.cu: each block's summary becomes its scale.
#include "blocks.cuh"
#include "scale_rule.cuh"

extern "C" __global__ void choose_scales(const Extremes* maxima, const Sum* sums, int64_t blocks,
                                         int64_t rows, int64_t columns, void* scales,
                                         uint8_t* zero_points, const float* tensor_scale) {
  const int64_t block = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (block >= blocks) return;
  const Sum sum = IS_TERNARY ? sums[block] : Sum{};
  const uint64_t count = block_size(block, rows, columns);
  store_divisor(scales, zero_points, block, divisor_for(maxima[block], sum, count, tensor_scale));
}
