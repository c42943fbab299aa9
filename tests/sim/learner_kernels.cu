// Kernels of the sort that a learner writes. learner_cases.py has their inputs and right answers.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void saxpy(float a, const float* x, float* y, int n) {
  for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) y[i] = a * x[i] + y[i];
}

__global__ void coordinates(int* out) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int* mine = out + 6 * (block * blockDim.x * blockDim.y * blockDim.z + thread);
  mine[0] = blockIdx.z, mine[1] = blockIdx.y, mine[2] = blockIdx.x;
  mine[3] = threadIdx.z, mine[4] = threadIdx.y, mine[5] = threadIdx.x;
}

__global__ void tiled_matmul(const float* a, const float* b, float* c, int n) {
  __shared__ float a_tile[16][16], b_tile[16][16];
  const int x = threadIdx.x, y = threadIdx.y;
  const int row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
  float sum = 0;
  for (int k = 0; k < n; k += 16) {
    a_tile[y][x] = row < n && k + x < n ? a[row * n + k + x] : 0;
    b_tile[y][x] = column < n && k + y < n ? b[(k + y) * n + column] : 0;
    __syncthreads();
    for (int i = 0; i < 16; ++i) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();
  }
  if (row < n && column < n) c[row * n + column] = sum;
}

__global__ void tree_sum(const int* x, int* total, int n) {
  extern __shared__ int partial[];
  partial[threadIdx.x] = INDEX < n ? x[INDEX] : 0;
  __syncthreads();
  for (int stride = 1; stride < blockDim.x; stride *= 2) {
    const int i = 2 * stride * threadIdx.x;
    if (i < blockDim.x) partial[i] += partial[i + stride];
    __syncthreads();
  }
  if (threadIdx.x == 0) atomicAdd(total, partial[0]);
}

__global__ void warp_scan(int* x) {
  int value = x[INDEX];
  for (int distance = 1; distance < 32; distance *= 2) {
    const int below = __shfl_up_sync(~0u, value, distance);
    if (threadIdx.x % 32 >= distance) value += below;
  }
  x[INDEX] = value;
}

__global__ void warp_tools(const int* x, int* out) {
  const int value = x[INDEX], lane = threadIdx.x % 32;
  int* mine = out + 9 * INDEX;
  mine[0] = __shfl_sync(~0u, value, 3, 8);
  mine[1] = __shfl_down_sync(~0u, value, 3, 16);
  mine[2] = __shfl_xor_sync(~0u, value, 5);
  mine[3] = __ballot_sync(~0u, value & 1);
  mine[4] = __match_any_sync(~0u, value);
  mine[5] = __reduce_max_sync(lane < 16 ? 0xffff : 0xffff0000, value);
  mine[6] = __reduce_add_sync(~0u, value);
  mine[7] = __all_sync(~0u, value > -9) + 2 * __any_sync(~0u, value > 99);
  mine[8] = __syncthreads_count(value > 0);
}

__global__ void warp_reverse(int* x) {
  __shared__ int staged[64];
  staged[threadIdx.x] = x[INDEX];
  __syncwarp();
  x[INDEX] = staged[threadIdx.x ^ 31];
}

__global__ void histogram(const unsigned char* x, unsigned* counts, int n) {
  __shared__ unsigned own[256];
  for (int i = threadIdx.x; i < 256; i += blockDim.x) own[i] = 0;
  __syncthreads();
  for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) atomicAdd(&own[x[i]], 1);
  __syncthreads();
  for (int i = threadIdx.x; i < 256; i += blockDim.x) atomicAdd(&counts[i], own[i]);
}

__global__ void atomics(const int* x, int* ints, float* floats, __half2* halves) {
  const int value = x[INDEX];
  atomicMin(ints, value), atomicMax(ints + 1, value), atomicXor(ints + 2, value);
  atomicInc((unsigned*)ints + 3, 9), atomicDec((unsigned*)ints + 4, 9);
  atomicAdd(floats, value);
  atomicAdd(halves, __floats2half2_rn(1, value));
  int* largest = (int*)(floats + 1);
  for (int seen = *largest, assumed = ~seen; seen != assumed;) {
    assumed = seen;
    seen = atomicCAS(largest, assumed, __float_as_int(fmaxf(__int_as_float(assumed), value)));
  }
}

__global__ void locked_sum(int* lock, volatile int* total) {
  while (atomicCAS(lock, 0, 1) != 0) {}
  __threadfence();
  *total = *total + INDEX;
  __threadfence();
  atomicExch(lock, 0);
}

__global__ void collatz(const long long* x, int* steps) {
  int count = 0;
  for (long long value = x[INDEX]; value != 1; ++count) {
    if (count == 100) break;
    if (value % 2 == 0) {
      value /= 2;
      continue;
    }
    value = 3 * value + 1;
  }
  steps[INDEX] = count;
}

__global__ void sort_rows(short* x, int n) {
  short row[24];
  for (int i = 0; i < n; ++i) {
    int at = i;
    const short value = x[INDEX * n + i];
    for (; at > 0 && row[at - 1] > value; --at) row[at] = row[at - 1];
    row[at] = value;
  }
  for (int i = 0; i < n; ++i) x[INDEX * n + i] = row[i];
}

__constant__ float WEIGHTS[3] = {0.25f, 0.5f, 0.25f};
__global__ void blur(const float* x, float* y, int n, int taps) {
  if (INDEX >= n) return;
  float sum = 0;
  for (int i = 0; i < taps; ++i) sum += WEIGHTS[i] * __ldg(x + min(max(int(INDEX) + i - 1, 0), n - 1));
  y[INDEX] = sum;
}

struct Table { int values[5]; };
__device__ __noinline__ int2 look_up(const int* where, int i) { return {where[i], where[4 - i]}; }
__global__ void calls(Table table, const int* global, int* out) {
  __shared__ int shared[5];
  if (threadIdx.x < 5) shared[threadIdx.x] = 10 * table.values[threadIdx.x];
  __syncthreads();
  const int2 found = look_up(threadIdx.x % 2 ? shared : global, threadIdx.x % 5);
  out[INDEX] = found.x - found.y + look_up(global, 0).x;
}

__global__ void cases(const int* x, int* y) {
  switch (x[INDEX]) {
    case 0: y[INDEX] = 7; break;
    case 1: y[INDEX] += 1;
    case 2: y[INDEX] *= 3; break;
    case 3: y[INDEX] /= x[0] + 9; break;
    case 4: y[INDEX] = __popc(y[INDEX]); break;
    case 5: return;
    default: y[INDEX] = -1;
  }
}

__global__ void unpack_nibbles(const unsigned char* packed, char2* out) {
  const unsigned char byte = packed[INDEX];
  out[INDEX] = make_char2((signed char)(byte << 4) >> 4, (signed char)byte >> 4);
}

__global__ void softmax(const float4* x, float4* y) {
  float4 v = x[INDEX];
  float top = fmaxf(fmaxf(v.x, v.y), fmaxf(v.z, v.w));
  for (int d = 16; d; d /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, d));
  v = {expf(v.x - top), expf(v.y - top), __expf(v.z - top), __expf(v.w - top)};
  float sum = v.x + v.y + v.z + v.w;
  for (int d = 16; d; d /= 2) sum += __shfl_xor_sync(~0u, sum, d);
  y[INDEX] = {v.x / sum, v.y / sum, v.z / sum, __fdividef(v.w, sum)};
}

template <typename Real>
__device__ void functions(Real x, Real* y) {
  y[0] = sin(x), y[1] = cos(x), y[2] = tanh(x), y[3] = log(x), y[4] = pow(x, Real(1.5));
  y[5] = rsqrt(x), y[6] = round(x), y[7] = fmod(x, Real(0.75)), y[8] = atan2(x, Real(2));
  y[9] = exp(-x), y[10] = floor(-x), y[11] = erf(x);
}
__global__ void float_functions(const float* x, float* y) { functions(x[INDEX], y + 12 * INDEX); }
__global__ void double_functions(const double* x, double* y) { functions(x[INDEX], y + 12 * INDEX); }

__global__ void halves(const __half2* x, __half scale, __half2* y, __nv_bfloat16* z) {
  const __half2 v = x[INDEX];
  y[INDEX] = __hmax2(__hfma2(v, __half2half2(scale), __lowhigh2highlow(v)), __hneg2(v));
  const __nv_bfloat16 low = __float2bfloat16(__low2float(v));
  z[INDEX] = v.x < v.y ? low * low : low + low;
}

__global__ void quantize(const float* x, __nv_fp8_e4m3* codes, float* back) {
  codes[INDEX] = __nv_fp8_e4m3(x[INDEX]);
  back[INDEX] = float(__nv_fp8_e5m2(x[INDEX]));
}
