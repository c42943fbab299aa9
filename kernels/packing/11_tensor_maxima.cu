// One scale for a whole tensor, first pass. No team can hold a tensor, so it must be read twice.
// Each thread block writes the largest magnitude that it met.
#include "tensor_walk.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
tensor_maxima(const VALUE* __restrict__ values, uint32_t group_count,
              Extremes* __restrict__ maxima) {
  walk_tensor(values, group_count, maxima, [=](const FloatGroup& loaded, uint32_t group) {
    return group_extremes(loaded, values, group).extremes;
  });
}
