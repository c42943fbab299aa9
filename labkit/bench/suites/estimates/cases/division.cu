// Division by numbers that the compiler does not know.

// Adds a bias to each channel of NCHW images, finding the channel from a flat 64-bit index.
__global__ void channel_bias(const float* x, const float* bias, float* y, long long channels,
                             long long pixels, long long n) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] + bias[i / pixels % channels];
}

__global__ void modular_power(const unsigned* bases, unsigned* powers, unsigned exponent,
                              unsigned modulus, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  unsigned long long base = bases[i], power = 1;
  for (; exponent > 0; exponent >>= 1) {
    if (exponent & 1) power = power * base % modulus;
    base = base * base % modulus;
  }
  powers[i] = power;
}

// Lambert's continued fraction for the tangent.
__global__ void continued_fraction(const float* x, float* y, int depth, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float v = x[i];
  float tail = 2 * depth + 1;
  for (int k = depth; k > 0; --k) tail = (2 * k - 1) - v * v / tail;
  y[i] = v / tail;
}

__global__ void count_divisors(const int* x, int* counts, int largest, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const int value = x[i];
  int count = 0;
  for (int divisor = 1; divisor <= largest; ++divisor) count += value % divisor == 0;
  counts[i] = count;
}
