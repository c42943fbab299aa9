// One lone block, which leaves the rest of the card idle.
#include "sums.cuh"

__global__ void final_sum(const float* x, float* total, int n) {
  float sum = 0;
  for (int i = threadIdx.x; i < n; i += 1024) sum += x[i];
  sum = block_sum<1024>(sum);
  if (threadIdx.x == 0) *total = sum;
}

// Each thread brings two keys.
__global__ void bitonic_sort(const int* x, int* y) {
  __shared__ int keys[2048];
  const int n = 2 * blockDim.x;
  for (int i = threadIdx.x; i < n; i += blockDim.x) keys[i] = x[i];
  for (int run = 2; run <= n; run *= 2) {
    for (int stride = run / 2; stride > 0; stride /= 2) {
      __syncthreads();
      const int at = 2 * threadIdx.x - (threadIdx.x & (stride - 1));
      const int a = keys[at], b = keys[at + stride];
      if ((a > b) == ((at & run) == 0)) {
        keys[at] = b;
        keys[at + stride] = a;
      }
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = keys[i];
}

// A thread smooths one channel of a recording.
__global__ void moving_average(const float* x, float* y, int samples) {
  float average = 0;
  for (int t = 0; t < samples; ++t) {
    average += 0.25f * (x[t * blockDim.x + threadIdx.x] - average);
    y[t * blockDim.x + threadIdx.x] = average;
  }
}

// Heat spreads round a ring of 256 cells, which stays in shared memory.
__global__ void relax_ring(const float* start, float* end, int steps) {
  __shared__ float cells[2][256];
  const int i = threadIdx.x;
  cells[0][i] = start[i];
  for (int step = 0; step < steps; ++step) {
    __syncthreads();
    const float* old = cells[step % 2];
    cells[1 - step % 2][i] = 0.5f * old[i] + 0.25f * (old[(i + 1) & 255] + old[(i - 1) & 255]);
  }
  end[i] = cells[steps % 2][i];
}
