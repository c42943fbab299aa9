// After 07_block_maxima.cu: the sum of each block's magnitudes, for ternary's mean.
// Atomics arrive in any order, which would change a sum of floats. These are integers.
#include "block_totals.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
block_sums(const VALUE* __restrict__ values, int64_t count, int64_t columns,
           const Extremes* __restrict__ maxima, Sum* sums) {
  total_blocks(values, count, columns, sums, [=](RealValue value, int64_t block) {
    return sum_of(__uint_as_float(magnitude_bits(value)), units_per_one(maxima[block]));
  });
}
