// Each block of 32 x 32 threads transposes one tile. `in` is rows x columns.
__global__ void transpose_tile(const float* in, float* out, int rows, int columns) {
#ifdef SOLUTION
  __shared__ float tile[32][33];
#else
  __shared__ float tile[32][32];
#endif
  const int x = threadIdx.x, y = threadIdx.y;
  const int top = 32 * blockIdx.y, left = 32 * blockIdx.x;

  if (top + y < rows && left + x < columns) tile[y][x] = in[(top + y) * columns + left + x];
  __syncthreads();  // the tile is whole before anyone reads it
  if (left + y < columns && top + x < rows) out[(left + y) * rows + top + x] = tile[x][y];
}
