// Counts the 1 bits in each row of B, for rung 3. That is the row's distance from a row of zeros.
// The GEMM's count_row_ones.cu gives each row a whole warp, but a code of 1,024 bits has work for
// only eight lanes.
#include "nearest/row_teams.cuh"

extern "C" __global__ __launch_bounds__(256, 4) void nearest_count_ones(
    const uint4* b_bits, int* b_ones, int n, int chunks_per_row) {
  const Operand b{b_bits, n, chunks_per_row};
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  const int ones = distance_to_row(b, row, [](int) { return uint4{0, 0, 0, 0}; });
  if (row < n) b_ones[row] = ones;
}
