// What every GEMM rung is given, and which part of the result a block works on.
//
// A is (M, K) and B is (N, K), so C[i][j] pairs row i of A with row j of B. Each row starts on a
// 16-byte boundary and is filled up with zeros to the next: see operands/align_rows.cu.
#pragma once
#include "common/types.cuh"

constexpr int CHUNK_BYTES = 16;

// All tiled rungs walk along K in steps of 128 bytes: 1,024 bits, or 128 FP8 values.
constexpr int STEP_BYTES = 128;
constexpr int STEP_CHUNKS = STEP_BYTES / CHUNK_BYTES;

struct Operand {
  const uint4* chunks;
  int rows;
  int chunks_per_row;

  __device__ int steps() const { return ceil_div(chunks_per_row, STEP_CHUNKS); }

  __device__ bool contains(int row, int chunk) const {
    return row < rows && chunk < chunks_per_row;
  }

  __device__ const uint4* at(int row, int chunk) const {
    return chunks + int64_t{row} * chunks_per_row + chunk;
  }
};

// The first row and column of a tile of C.
struct Tile {
  int row;
  int col;
};

// The grid is one-dimensional, since its other dimensions stop at 65,535 blocks.
__device__ inline Tile tile_of_block(int tile_m, int tile_n, int n) {
  const int tiles_across = ceil_div(n, tile_n);
  const int block = blockIdx.x;
  return {block / tiles_across * tile_m, block % tiles_across * tile_n};
}

// More than 48 kB of shared memory must be asked for at launch, and comes as plain bytes.
template <typename Contents>
__device__ Contents& dynamic_shared() {
  extern __shared__ __align__(1024) uint8_t shared_bytes[];
  return *reinterpret_cast<Contents*>(shared_bytes);
}
