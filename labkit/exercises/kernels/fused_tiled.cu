#include "common/types.cuh"

// Step 2, with 32 rows of B staged in shared memory. A block is 32 x 8 threads.
__global__ void fused_tiled(const uint32_t* a, const uint32_t* b, uint32_t* out, int m, int n,
                            int words, int threshold) {
#ifdef SOLUTION
  __shared__ uint32_t tile[32][33];
#else
  __shared__ uint32_t tile[32][32];
#endif
  const int lane = threadIdx.x, first_col = blockIdx.x * 32, row = blockIdx.y * 8 + threadIdx.y;

  int distance = 0;
  for (int first = 0; first < words; first += 32) {
    for (int i = threadIdx.y; i < 32; i += 8) {
      const bool inside = first_col + i < n && first + lane < words;
      tile[i][lane] = inside ? b[(first_col + i) * words + first + lane] : 0;
    }
    __syncthreads();  // the tile is whole before anyone reads it
    for (int word = first; row < m && word < min(first + 32, words); ++word) {
      distance += __popc(a[row * words + word] ^ tile[lane][word - first]);
    }
#ifdef SOLUTION
    __syncthreads();  // everyone has read it before it is overwritten
#endif
  }

  const uint32_t bits = __ballot_sync(ALL_LANES, first_col + lane < n && distance >= threshold);
  if (lane == 0 && row < m) out[row * gridDim.x + blockIdx.x] = bits;
}
