// Arithmetic in double precision.

__global__ void triad(const double* x, const double* y, double* z, double a, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) z[i] = x[i] + a * y[i];
}

// A Chebyshev series, by Clenshaw's recurrence.
__global__ void chebyshev(const double* terms, int count, const double* x, double* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const double at = x[i];
  double last = 0, before = 0;
  for (int k = count - 1; k > 0; --k) {
    const double next = terms[k] + 2 * at * last - before;
    before = last;
    last = next;
  }
  y[i] = terms[0] + at * last - before;
}

// A body is x, y, z and its mass. n is a multiple of the block's 128 threads.
__global__ void potentials(const double* bodies, double* out, int n) {
  __shared__ double tile[128][4];
  const int i = blockIdx.x * 128 + threadIdx.x;
  const double x = bodies[4 * i], y = bodies[4 * i + 1], z = bodies[4 * i + 2];
  double sum = 0;
  for (int first = 0; first < n; first += 128) {
    for (int k = 0; k < 4; ++k) tile[threadIdx.x][k] = bodies[4 * (first + threadIdx.x) + k];
    __syncthreads();
    for (int j = 0; j < 128; ++j) {
      const double dx = tile[j][0] - x, dy = tile[j][1] - y, dz = tile[j][2] - z;
      sum += tile[j][3] * rsqrt(dx * dx + dy * dy + dz * dz + 0.01);
    }
    __syncthreads();
  }
  out[i] = sum;
}

// Springs that stiffen as they stretch, let go from rest.
__global__ void leapfrog(const double* start, double* end, double dt, int steps, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  double x = start[i], v = 0;
  for (int step = 0; step < steps; ++step) {
    v -= dt * (x + x * x * x);
    x += dt * v;
  }
  end[i] = x;
}
