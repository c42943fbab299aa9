#include "common/mma.cuh"
#include "common/swizzle.cuh"

// Where the tile keeps the first or second 16 bytes of a row.
__device__ int slot(int row, int half) { return swizzle<1, 0, 3>(2 * row + half); }

// One warp. A is 16 rows of 32 bytes. Each lane reports the four registers of its fragment.
__global__ void load_fragment(const uint4* A, uint4* registers) {
  __shared__ uint4 tile[16 * 2];
  const int lane = lane_id();
  tile[slot(lane / 2, lane % 2)] = A[lane];
  __syncwarp();  // the tile is whole before anyone reads it

#ifdef SOLUTION
  const int row = lane % 16, half = lane / 16;
#else
  const int row = lane / 2, half = lane % 2;
#endif
  uint4 a;
  load_matrices(a.x, a.y, a.z, a.w, &tile[slot(row, half)]);
  registers[lane] = a;
}
