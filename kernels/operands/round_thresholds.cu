// Turns thresholds of any real type into integers that the 1-bit GEMM's results compare with alike.
// Results are whole and lie within -k..k, so none reaches k + 1. None reaches a NaN either.
#include "operands/numbers.cuh"

extern "C" __global__ void round_thresholds(const Source* thresholds, int64_t stride, int n, int k,
                                            int* limits) {
  const int col = blockIdx.x * blockDim.x + threadIdx.x;
  if (col >= n) return;
  const double threshold = thresholds[col * stride];
  limits[col] = threshold <= -k ? -k : threshold <= k ? __double2int_ru(threshold) : k + 1;
}
