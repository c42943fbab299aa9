// Stencils: each output needs its neighbours. Every input has a border, which the output lacks.

__global__ void heat_step(const float* u, float* next, int n) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= n || y >= n) return;
  const int pitch = n + 2, at = (y + 1) * pitch + x + 1;
  next[y * n + x] = 0.2f * (u[at] + u[at - 1] + u[at + 1] + u[at - pitch] + u[at + pitch]);
}

// A thread marches along z, and keeps its own column's values in registers.
__global__ void laplacian_3d(const float* __restrict__ u, float* __restrict__ out, int n) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= n || y >= n) return;
  const int pitch = n + 2, plane = pitch * pitch;
  int at = plane + (y + 1) * pitch + x + 1;
  float below = u[at - plane], here = u[at];
  for (int z = 0; z < n; ++z, at += plane) {
    const float above = u[at + plane];
    const float around = u[at - 1] + u[at + 1] + u[at - pitch] + u[at + pitch];
    out[(z * n + y) * n + x] = below + above + around - 6 * here;
    below = here;
    here = above;
  }
}

// Blocks of 16 x 16, and n is a multiple of 16.
__global__ void box_blur_tiled(const float* image, float* blurred, int n) {
  __shared__ float tile[20][20];
  const int left = blockIdx.x * 16, top = blockIdx.y * 16;
  for (int y = threadIdx.y; y < 20; y += 16) {
    for (int x = threadIdx.x; x < 20; x += 16) tile[y][x] = image[(top + y) * (n + 4) + left + x];
  }
  __syncthreads();
  float sum = 0;
  for (int dy = 0; dy < 5; ++dy) {
    for (int dx = 0; dx < 5; ++dx) sum += tile[threadIdx.y + dy][threadIdx.x + dx];
  }
  blurred[(top + threadIdx.y) * n + left + threadIdx.x] = 0.04f * sum;
}

__global__ void fir_filter(const float* signal, const float* taps, float* y, int count, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float sum = 0;
  for (int tap = 0; tap < count; ++tap) sum += taps[tap] * signal[i + tap];
  y[i] = sum;
}
