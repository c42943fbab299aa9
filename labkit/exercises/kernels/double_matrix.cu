// The matrix is row-major. Blocks are 32 x 32 threads, in a square grid that covers either side.
__global__ void double_matrix(float* matrix, int rows, int columns) {
#ifdef SOLUTION
  const int row = blockIdx.y * 32 + threadIdx.y;
  const int column = blockIdx.x * 32 + threadIdx.x;
#else
  const int row = blockIdx.x * 32 + threadIdx.x;
  const int column = blockIdx.y * 32 + threadIdx.y;
#endif
  if (row < rows && column < columns) matrix[row * columns + column] *= 2;
}
