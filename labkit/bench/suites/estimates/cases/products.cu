// C = A B, for square row-major matrices. n is a multiple of each kernel's tile.
#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda;

__global__ void naive_product(const float* a, const float* b, float* c, int n) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
  c[row * n + column] = sum;
}

// Blocks of 16 x 16.
__global__ void tiled_product(const float* a, const float* b, float* c, int n) {
  __shared__ float a_tile[16][16], b_tile[16][16];
  const int x = threadIdx.x, y = threadIdx.y;
  const int column = blockIdx.x * 16 + x, row = blockIdx.y * 16 + y;
  float sum = 0;
  for (int first = 0; first < n; first += 16) {
    a_tile[y][x] = a[row * n + first + x];
    b_tile[y][x] = b[(first + y) * n + column];
    __syncthreads();
    for (int k = 0; k < 16; ++k) sum += a_tile[y][k] * b_tile[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

// 256 threads take a tile of 64 x 64, and each keeps 4 x 4 of it.
__global__ void register_product(const float* a, const float* b, float* c, int n) {
  __shared__ float a_tile[64][16], b_tile[16][64];
  const int top = blockIdx.y * 64, left = blockIdx.x * 64;
  const int y = threadIdx.x / 16 * 4, x = threadIdx.x % 16 * 4;
  float sums[4][4] = {};
  for (int first = 0; first < n; first += 16) {
    for (int pass = 0; pass < 4; ++pass) {
      const int i = pass * 256 + threadIdx.x;
      a_tile[i / 16][i % 16] = a[(top + i / 16) * n + first + i % 16];
      b_tile[i / 64][i % 64] = b[(first + i / 64) * n + left + i % 64];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 16; ++k) {
      for (int i = 0; i < 4; ++i) {
        for (int j = 0; j < 4; ++j) sums[i][j] += a_tile[y + i][k] * b_tile[k][x + j];
      }
    }
    __syncthreads();
  }
  for (int i = 0; i < 4; ++i) {
    for (int j = 0; j < 4; ++j) c[(top + y + i) * n + left + x + j] = sums[i][j];
  }
}

using FragmentA = wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major>;
using FragmentB = wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major>;
using FragmentC = wmma::fragment<wmma::accumulator, 16, 16, 16, float>;

// Blocks of 128 x 4. A warp takes 16 x 16, and reads straight from global memory.
__global__ void direct_wmma(const half* a, const half* b, float* c, int n) {
  const int top = blockIdx.y * 64 + threadIdx.y * 16;
  const int left = blockIdx.x * 64 + threadIdx.x / 32 * 16;
  FragmentA a_part;
  FragmentB b_part;
  FragmentC sums;
  wmma::fill_fragment(sums, 0);
  for (int k = 0; k < n; k += 16) {
    wmma::load_matrix_sync(a_part, a + top * n + k, n);
    wmma::load_matrix_sync(b_part, b + k * n + left, n);
    wmma::mma_sync(sums, a_part, b_part, sums);
  }
  wmma::store_matrix_sync(c + top * n + left, sums, n, wmma::mem_row_major);
}

// Eight warps take 128 x 128 through padded shared tiles, and each keeps 32 x 64 of it.
__global__ void staged_wmma(const half* a, const half* b, float* c, int n) {
  __shared__ __align__(32) half a_tile[128][32 + 8];
  __shared__ __align__(32) half b_tile[32][128 + 8];
  const int top = blockIdx.y * 128, left = blockIdx.x * 128;
  const int warp = threadIdx.x / 32, y = warp / 2 * 32, x = warp % 2 * 64;
  FragmentC sums[2][4];
#pragma unroll
  for (int i = 0; i < 8; ++i) wmma::fill_fragment(sums[i / 4][i % 4], 0);
  for (int first = 0; first < n; first += 32) {
    for (int pass = 0; pass < 2; ++pass) {
      const int i = (pass * 256 + threadIdx.x) * 8;
      *(int4*)&a_tile[i / 32][i % 32] = *(const int4*)&a[(top + i / 32) * n + first + i % 32];
      *(int4*)&b_tile[i / 128][i % 128] = *(const int4*)&b[(first + i / 128) * n + left + i % 128];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 32; k += 16) {
      FragmentA a_parts[2];
      wmma::load_matrix_sync(a_parts[0], &a_tile[y][k], 32 + 8);
      wmma::load_matrix_sync(a_parts[1], &a_tile[y + 16][k], 32 + 8);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        FragmentB b_part;
        wmma::load_matrix_sync(b_part, &b_tile[k][x + 16 * j], 128 + 8);
        wmma::mma_sync(sums[0][j], a_parts[0], b_part, sums[0][j]);
        wmma::mma_sync(sums[1][j], a_parts[1], b_part, sums[1][j]);
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    float* corner = c + (top + y + i / 4 * 16) * n + left + x + i % 4 * 16;
    wmma::store_matrix_sync(corner, sums[i / 4][i % 4], n, wmma::mem_row_major);
  }
}
