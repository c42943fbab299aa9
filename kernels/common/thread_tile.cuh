// How the CUDA-core rungs share out a 64 x 64 tile: 16 x 16 threads, each with 4 x 4 results.
#pragma once
#include "common/gemm_operand.cuh"

constexpr int TILE = 64;
constexpr int THREADS = 256;
constexpr int PER_THREAD = 4;  // along each side

// A thread's rows are 16 apart, as are its columns, so neighbouring lanes work on neighbours.
__device__ inline int thread_row(int i) { return threadIdx.x / 16 + 16 * i; }
__device__ inline int thread_col(int j) { return threadIdx.x % 16 + 16 * j; }

// Calls visit(i, j) for each of a thread's results. Unrolled, so that they can live in registers.
template <typename Visit>
__device__ void for_each_result(Visit visit) {
#pragma unroll
  for (int index = 0; index < PER_THREAD * PER_THREAD; ++index) {
    visit(index / PER_THREAD, index % PER_THREAD);
  }
}
