// One block of 256 threads adds up n <= 256 values, halving their number in each round.
__global__ void block_sum(const int* values, int* total, int n) {
  __shared__ int sums[256];
  const int t = threadIdx.x;
  sums[t] = t < n ? values[t] : 0;

#ifdef SOLUTION
  for (int step = 128; step >= 1; step /= 2) {
    __syncthreads();  // the last round's sums are written
    if (t < step) sums[t] += sums[t + step];
  }
#else
  for (int step = 1; step < 256; step *= 2) {
    __syncthreads();  // the last round's sums are written
    const int i = 2 * step * t;
    if (i < 256) sums[i] += sums[i + step];
  }
#endif
  if (t == 0) *total = sums[0];
}
