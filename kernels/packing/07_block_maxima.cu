// Quantise, first pass: the largest magnitude in each block, as the bits of a float32.
// It takes any shape and any input type. Threads combine their maxima with an integer atomicMax.
#include "block_totals.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
block_maxima(const VALUE* __restrict__ values, int64_t count, int64_t columns, Extremes* maxima) {
  total_blocks(values, count, columns, maxima,
               [](RealValue value, int64_t) { return extremes_of(value); });
}
