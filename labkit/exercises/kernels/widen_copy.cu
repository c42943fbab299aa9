// At least n threads run. Both pointers are aligned to 16 bytes.
__global__ void widen_copy(const float* src, float* dst, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifdef SOLUTION
  const int vectors = n / 4;
  if (i < vectors) reinterpret_cast<float4*>(dst)[i] = reinterpret_cast<const float4*>(src)[i];

  const int in_tail = 4 * vectors + i;
  if (in_tail < n) dst[in_tail] = src[in_tail];
#else
  if (i < n) dst[i] = src[i];
#endif
}
