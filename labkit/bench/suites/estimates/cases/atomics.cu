// Atomics: on one address, on a few hundred, and on a million.
#include "sums.cuh"

__global__ void global_histogram(const unsigned char* x, int* bins, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) atomicAdd(&bins[x[i]], 1);
}

// Blocks of 256.
__global__ void shared_histogram(const unsigned char* x, int* bins, int n) {
  __shared__ int own[256];
  own[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) {
    atomicAdd(&own[x[i]], 1);
  }
  __syncthreads();
  atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

__global__ void scatter_add(const int* indices, const float* x, float* sums, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) atomicAdd(&sums[indices[i]], x[i]);
}

__global__ void squared_norm(const float* x, float* total, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float sum = warp_sum(i < n ? x[i] * x[i] : 0);
  if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}
