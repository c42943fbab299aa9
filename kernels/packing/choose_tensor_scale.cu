// NVFP4's scale for the tensor, from the maxima of a first pass. It takes one thread block.
#include "group.cuh"
#include "scale_rule.cuh"
#include "team_total.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
choose_tensor_scale(const Extremes* maxima, uint32_t count, float* tensor_scale) {
  const float largest = __uint_as_float(total_of<THREADS>(maxima, count).bits[0]);
  if (threadIdx.x == 0) *tensor_scale = nvfp4_tensor_scale(largest);
}
