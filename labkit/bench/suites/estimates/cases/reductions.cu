// Reductions: many values go in for each that is worked out.
#include "sums.cuh"

__global__ void tree_sums(const float* x, float* sums, int n) {
  const int i = blockIdx.x * 256 + threadIdx.x;
  const float sum = block_sum<256>(i < n ? x[i] : 0);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

__global__ void partial_dots(const float* x, const float* y, float* dots, int n) {
  float sum = 0;
  for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) sum += x[i] * y[i];
  sum = block_sum<256>(sum);
  if (threadIdx.x == 0) dots[blockIdx.x] = sum;
}

__global__ void column_maxima(const float* x, float* maxima, int rows, int columns) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  if (column >= columns) return;
  float largest = x[column];
  for (int row = 1; row < rows; ++row) largest = fmaxf(largest, x[row * columns + column]);
  maxima[column] = largest;
}

// A block takes a row, and reads it twice.
__global__ void rms_norm(const float* x, const float* gain, float* y, int columns) {
  x += blockIdx.x * columns;
  y += blockIdx.x * columns;
  float squares = 0;
  for (int i = threadIdx.x; i < columns; i += 256) squares += x[i] * x[i];
  const float scale = rsqrtf(block_sum<256>(squares) / columns + 1e-6f);
  for (int i = threadIdx.x; i < columns; i += 256) y[i] = x[i] * scale * gain[i];
}
