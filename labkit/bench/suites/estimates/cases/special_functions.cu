// Exponentials, logarithms, roots and sines: the accurate ones, and the fast intrinsics.

__global__ void gelu(const float* x, float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float v = x[i];
  y[i] = 0.5f * v * (1 + tanhf(0.7978846f * (v + 0.044715f * v * v * v)));
}

// The price of a call option, at a rate of 2% and a volatility of 30%.
__global__ void black_scholes(const float* spot, const float* strike, const float* years,
                              float* price, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float s = spot[i], k = strike[i], t = years[i], spread = 0.3f * sqrtf(t);
  const float d = (logf(s / k) + 0.065f * t) / spread;
  price[i] = s * normcdff(d) - k * expf(-0.02f * t) * normcdff(d - spread);
}

__global__ void kernel_density(const float* samples, int count, const float* x, float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float at = x[i];
  float sum = 0;
  for (int j = 0; j < count; ++j) {
    const float distance = at - samples[j];
    sum += __expf(-50 * distance * distance);
  }
  y[i] = sum;
}

__global__ void square_wave(const float* phases, float* y, int harmonics, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float phase = phases[i];
  float sum = 0;
  for (int k = 1; k < 2 * harmonics; k += 2) sum += __fdividef(sinf(k * phase), k);
  y[i] = sum;
}
