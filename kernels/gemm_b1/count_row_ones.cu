// Counts the 1 bits in each row of A and of B, one warp a row.
// That is (M + N) * K work beside the GEMM's M * N * K, and it lets one AND product give XOR.
#include "gemm_b1/bit_sums.cuh"

extern "C" __global__ void count_row_ones(const uint4* a, const uint4* b, int* a_ones, int* b_ones,
                                          int m, int n, int k) {
  const int lane = threadIdx.x % WARP_SIZE;
  const int warp = blockIdx.x * (blockDim.x / WARP_SIZE) + threadIdx.x / WARP_SIZE;
  if (warp >= m + n) return;

  const bool in_a = warp < m;
  const Operand operand = in_a ? bit_operand(a, m, k) : bit_operand(b, n, k);
  const int row = in_a ? warp : warp - m;

  int ones = 0;
#pragma unroll 4
  for (int chunk = lane; chunk < operand.chunks_per_row; chunk += WARP_SIZE) {
    ones += count_ones(*operand.at(row, chunk));
  }
  for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2) {
    ones += __shfl_down_sync(ALL_LANES, ones, distance);
  }
  if (lane == 0) (in_a ? a_ones : b_ones)[row] = ones;
}
