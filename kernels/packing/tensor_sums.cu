// Between 11_tensor_maxima.cu and 12_quantize_tensor.cu, on the first one's grid: ternary's sums.
// They are integers, whose unit depends on the tensor's largest magnitude.
#include "tensor_walk.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
tensor_sums(const VALUE* __restrict__ values, uint32_t group_count,
            const Extremes* __restrict__ maxima, Sum* __restrict__ sums) {
  const float factor = units_per_one(total_of<THREADS>(maxima, gridDim.x));
  walk_tensor(values, group_count, sums,
              [=](const FloatGroup& loaded, uint32_t) { return group_sum(loaded, factor); });
}
