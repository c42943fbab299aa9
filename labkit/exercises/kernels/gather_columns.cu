#include "common/swizzle.cuh"

// Where the tile keeps a vector. A row is 8 vectors of 16 bytes.
__device__ int slot(int row, int column) {
#ifdef SOLUTION
  return swizzle<3, 0, 3>(8 * row + column);
#else
  return 8 * row + column;
#endif
}

// One block of 256 threads. `in` has rows <= 32 rows of 8 vectors, and `out` is its transpose.
__global__ void gather_columns(const uint4* in, uint4* out, int rows) {
  __shared__ uint4 tile[32 * 8];
  const int t = threadIdx.x;
  if (t / 8 < rows) tile[slot(t / 8, t % 8)] = in[t];
  __syncthreads();  // the tile is whole before anyone reads it

  const int row = t % 32, column = t / 32;
  if (row < rows) out[column * rows + row] = tile[slot(row, column)];
}
