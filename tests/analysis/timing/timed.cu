// Kernels for the tests of the time model. One file, so that it is compiled and disassembled once.
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define COLUMN INDEX
#define ROW (blockIdx.y * blockDim.y + threadIdx.y)

KERNEL copy(const float* x, float* y, int n) {
  if (INDEX < n) y[INDEX] = x[INDEX];
}

KERNEL grid_stride(const float* x, float* y, int n) {
  for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) y[i] = 2 * x[i];
}

KERNEL strided_read(const float* x, float* y, int n) { y[INDEX] = x[size_t(INDEX) * n]; }

KERNEL strided_write(const float* x, float* y, int n) { y[size_t(INDEX) * n] = x[INDEX]; }

KERNEL gather(const int* places, const float* x, float* y) { y[INDEX] = x[places[INDEX]]; }

KERNEL stencil(const float* x, float* y, int n) {
  const int r = ROW, c = COLUMN, i = r * n + c;
  if (r > 0 && c > 0 && r < n - 1 && c < n - 1) y[i] = x[i] + x[i - 1] + x[i + 1] + x[i - n] + x[i + n];
}

KERNEL columns(const float* x, float* y, int n) { y[INDEX] = x[INDEX % n * n + INDEX / n]; }

KERNEL twice(const float* x, float* y, int n) { y[INDEX] = x[n - 1 - INDEX] + x[INDEX]; }

KERNEL conflicts(const float* x, float* y, int n) {
  __shared__ float words[2048];
  for (int i = threadIdx.x; i < 2048; i += 256) words[i] = i;
  __syncthreads();
  float sum = 0;
  for (int j = 0; j < n; ++j) {
    sum += words[(threadIdx.x * 32 + j) & 2047];
  }
  y[INDEX] = sum;
}

#define REPEATED(name, Type, statement)             \
  KERNEL name(const float* x, float* y, int n) {    \
    Type v = x[INDEX] * 100 + 1, w = x[INDEX] + 2;  \
    for (int j = 0; j < n; ++j) statement;          \
    y[INDEX] = v;                                   \
  }
REPEATED(floats, float, v = v * 0.99f + w)
REPEATED(doubles, double, v = v * 0.99 + w)
REPEATED(division, float, v = w / v + 1)

KERNEL lane_trips(const float* x, float* y, int n) {
  float v = x[INDEX];
  for (int j = 0; j < n * (threadIdx.x % 32); ++j) v = v * 0.9f + 1;
  y[INDEX] = v;
}

KERNEL half_leave(const float* x, float* y, int n) {
  const int r = ROW, c = COLUMN;
  if (c > r) return;
  float v = x[r * n + c];
  for (int j = 0; j < 200; ++j) v = v * v + 0.1f;
  y[r * n + c] = v;
}

KERNEL one_sum(const float* x, float* y, int) { atomicAdd(y, x[INDEX]); }

KERNEL product(const float* a, const float* b, float* y, int n) {
  const int r = ROW, c = COLUMN;
  float sum = 0;
  for (int j = 0; j < n; ++j) sum += a[r * n + j] * b[j * n + c];
  y[r * n + c] = sum;
}

KERNEL nested(const float* x, float* y, int n) {
  float v = 0;
  for (int a = 0; a < n; ++a)
    for (int b = 0; b < a; ++b)
      for (int c = threadIdx.x; c < n; c += 32) v += x[b + c] * v;
  y[INDEX] = v;
}

KERNEL late_race(const float* x, float* y, int n) {
  __shared__ float sums[256];
  float sum = 0;
  for (int i = threadIdx.x; i < n; i += 256) sum += x[i];
  sums[threadIdx.x] = sum;
  y[threadIdx.x] = sums[255 - threadIdx.x];
}

KERNEL until_marked(const int* next, int* y) {
  int at = 0;
  while (at >= 0) at = next[at];
  *y = at;
}

KERNEL await_neighbour(volatile int* flags) {
  while (blockIdx.x > 0 && !flags[blockIdx.x - 1]) {
  }
  flags[blockIdx.x] = 1;
}

KERNEL work_queue(int* counter, float* y, int n) {
  __shared__ int item;
  while (true) {
    if (threadIdx.x == 0) item = atomicAdd(counter, 1);
    __syncthreads();
    const int own = item;
    __syncthreads();
    if (own >= n) break;
    y[own * 256 + threadIdx.x] = 1;
  }
}

KERNEL one_busy_block(const float* x, float* y, int n) {
  if (blockIdx.x != 77777) return;
  for (int turn = 0; turn < n; ++turn) y[turn] = x[turn];
}

KERNEL short_loop(const float* x, float* y, int n) {
  for (int row = 0; row < n; ++row) {
    const int start = (blockIdx.x * n + row) * 20;
    for (int i = threadIdx.x; i < 20; i += 16) y[start + i] = x[start + i];
  }
}

KERNEL chatty() {
  printf("hello");
  __nanosleep(100000);
}

KERNEL nothing() {}
