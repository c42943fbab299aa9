// Divergence: the lanes of a warp take different branches, or leave a loop at different times.

__global__ void mandelbrot(int* escapes, float pixel, int limit) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  const float cx = column * pixel - 2.25f, cy = row * pixel - 1.5f;
  float x = 0, y = 0;
  int steps = 0;
  for (; steps < limit && x * x + y * y <= 4; ++steps) {
    const float next_x = x * x - y * y + cx;
    y = 2 * x * y + cy;
    x = next_x;
  }
  escapes[row * gridDim.x * blockDim.x + column] = steps;
}

__global__ void collatz(int* lengths, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  int length = 0;
  for (long long value = i + 1; value != 1; ++length) {
    value = value & 1 ? 3 * value + 1 : value >> 1;
  }
  lengths[i] = length;
}

// Each particle cools by the law of its own material.
__global__ void cool_by_material(const int* materials, const float* heat, float* cooled, int steps,
                                 int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float t = heat[i];
  switch (materials[i]) {
    case 0:
      for (int step = 0; step < steps; ++step) t -= 0.01f * (t - 0.2f);
      break;
    case 1:
      for (int step = 0; step < steps; ++step) t -= 0.01f * t * t;
      break;
    case 2:
      for (int step = 0; step < steps; ++step) t -= 0.01f * (t * t) * (t * t);
      break;
    default:
      for (int step = 0; step < steps; ++step) t -= fminf(0.02f * t, 0.005f);
  }
  cooled[i] = t;
}

__global__ void ragged_sums(const int* starts, const float* x, float* sums, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float sum = 0;
  for (int j = starts[i]; j < starts[i + 1]; ++j) sum += x[j];
  sums[i] = sum;
}
