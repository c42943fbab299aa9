// Strided access: neighbouring threads touch bytes that lie far apart.

struct Particle {
  float x, y, z, vx, vy, vz, mass, charge;
};

__global__ void kinetic_energy(const Particle* particles, float* energy, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const Particle& p = particles[i];
  energy[i] = 0.5f * p.mass * (p.vx * p.vx + p.vy * p.vy + p.vz * p.vz);
}

__global__ void transpose_directly(const float* x, float* y, int rows, int columns) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row < rows && column < columns) y[column * rows + row] = x[row * columns + column];
}

__global__ void row_sums_by_thread(const float* x, float* sums, int rows, int columns) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
  for (int column = 0; column < columns; ++column) sum += x[row * columns + column];
  sums[row] = sum;
}

// NCHW to NHWC. A thread is a channel, and the grid is (pixels / blockDim.y, images).
__global__ void channels_last(const float* x, float* y, int pixels) {
  const int channels = blockDim.x, channel = threadIdx.x, image = blockIdx.y;
  const int pixel = blockIdx.x * blockDim.y + threadIdx.y;
  y[(image * pixels + pixel) * channels + channel] =
      x[(image * channels + channel) * pixels + pixel];
}
