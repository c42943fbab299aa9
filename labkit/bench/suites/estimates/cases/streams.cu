// Streams: neighbouring threads touch neighbouring bytes, once each.

__global__ void saxpy(float a, const float* x, float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

// `columns`, a power of two, and `n` count vectors of four.
__global__ void bias_relu(const float4* x, const float4* bias, float4* y, int columns, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    const float4 v = x[i], b = bias[i & (columns - 1)];
    y[i] = make_float4(fmaxf(v.x + b.x, 0), fmaxf(v.y + b.y, 0), fmaxf(v.z + b.z, 0),
                       fmaxf(v.w + b.w, 0));
  }
}

__global__ void rgb_to_grey(const unsigned char* rgb, unsigned char* grey, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) grey[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
}

__global__ void momentum_step(const float* gradient, float* velocity, float* weight, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float v = 0.9f * velocity[i] + gradient[i];
  velocity[i] = v;
  weight[i] -= 0.125f * v;
}
