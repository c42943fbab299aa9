// Shuffles: the lanes of a warp trade values. Every launch has whole warps of work.
#include "sums.cuh"

// A warp takes a row of 128.
__global__ void warp_softmax(const float4* x, float4* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float4 v = x[i];
  float top = fmaxf(fmaxf(v.x, v.y), fmaxf(v.z, v.w));
  for (int offset = 16; offset > 0; offset /= 2) {
    top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, offset));
  }
  v = make_float4(__expf(v.x - top), __expf(v.y - top), __expf(v.z - top), __expf(v.w - top));
  const float scale = 1 / warp_sum(v.x + v.y + v.z + v.w);
  y[i] = make_float4(v.x * scale, v.y * scale, v.z * scale, v.w * scale);
}

// A warp takes a row, 32 values at a time.
__global__ void warp_scan(const int* x, int* y, int columns) {
  const int lane = threadIdx.x % 32, row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  int carry = 0;
  for (int column = lane; column < columns; column += 32) {
    int sum = x[row * columns + column];
    for (int offset = 1; offset < 32; offset *= 2) {
      const int left = __shfl_up_sync(ALL_LANES, sum, offset);
      if (lane >= offset) sum += left;
    }
    y[row * columns + column] = carry + sum;
    carry += __shfl_sync(ALL_LANES, sum, 31);
  }
}

__global__ void warp_sort(const int* x, int* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32;
  int value = x[i];
  for (int run = 2; run <= 32; run *= 2) {
    for (int offset = run / 2; offset > 0; offset /= 2) {
      const int other = __shfl_xor_sync(ALL_LANES, value, offset);
      const bool keeps_less = ((lane & run) == 0) == ((lane & offset) == 0);
      value = keeps_less ? min(value, other) : max(value, other);
    }
  }
  y[i] = value;
}

// The squared distance to the nearest centre. A warp loads 32 centres, and passes them round.
__global__ void nearest_centre(const float2* points, const float2* centres, float* y, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float2 point = points[i];
  float least = 1e30f;
  for (int first = 0; first < count; first += 32) {
    const float2 mine = centres[first + threadIdx.x % 32];
    for (int lane = 0; lane < 32; ++lane) {
      const float dx = __shfl_sync(ALL_LANES, mine.x, lane) - point.x;
      const float dy = __shfl_sync(ALL_LANES, mine.y, lane) - point.y;
      least = fminf(least, dx * dx + dy * dy);
    }
  }
  y[i] = least;
}
