// One query's distances to many rows, on CUDA cores, with a row for each thread.
//
// If each lane read its own row, a load would use half of each sector. So four neighbouring
// lanes form a team, and read their four rows together, 64 bytes of each at a time.
#pragma once
#include "common/gemm_operand.cuh"

constexpr int TEAM = 4;

__device__ inline int count_differences(uint4 a, uint4 b) {
  return __popc(a.x ^ b.x) + __popc(a.y ^ b.y) + __popc(a.z ^ b.z) + __popc(a.w ^ b.w);
}

// The whole warp calls this, and a team's lanes pass consecutive rows. query(chunk) gives 16 bytes
// of the query. For a row past the end of B, the answer means nothing.
template <typename Query>
__device__ int distance_to_row(const Operand& b, int row, Query query) {
  const int lane = threadIdx.x % TEAM;
  const int first_row = row - lane;

  int parts[TEAM] = {};  // this lane's part of each of the team's distances
#pragma unroll 1
  for (int chunk = lane; chunk < b.chunks_per_row; chunk += TEAM) {
    uint4 bits[TEAM];
#pragma unroll
    for (int i = 0; i < TEAM; ++i) bits[i] = __ldg(b.at(min(first_row + i, b.rows - 1), chunk));
    const uint4 wanted = query(chunk);
#pragma unroll
    for (int i = 0; i < TEAM; ++i) parts[i] += count_differences(wanted, bits[i]);
  }

  int own = 0;
#pragma unroll
  for (int i = 0; i < TEAM; ++i) {
#pragma unroll
    for (int gap = TEAM / 2; gap > 0; gap /= 2) {
      parts[i] += __shfl_xor_sync(ALL_LANES, parts[i], gap);
    }
    if (lane == i) own = parts[i];
  }
  return own;
}
