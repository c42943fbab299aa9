// Copies to shared memory that run ahead of the products, 16 bytes a lane.
// sm_75 has no cp.async. There a copy is a load and a store, and other warps work while it waits.
// -DAS_ON_SM_75 runs that route on a newer card.
#pragma once
#include "common/mma.cuh"

#if __CUDA_ARCH__ >= 800 && !defined(AS_ON_SM_75)
#include "common/swizzled_ring.cuh"

// A copy that is not `wanted` reads nothing, and writes zeros.
__device__ inline void start_copy_16(uint4* target, const uint4* source, bool wanted = true) {
  copy_async(target, source, wanted ? 16 : 0);
}
__device__ inline void close_copies() { close_copy_group(); }
template <int Pending>
__device__ void wait_for_copies() {
  wait_for_copy_groups<Pending>();
}
#else
__device__ inline void start_copy_16(uint4* target, const uint4* source, bool wanted = true) {
  *target = wanted ? __ldg(source) : uint4{};
}
__device__ inline void close_copies() {}
template <int Pending>
__device__ void wait_for_copies() {}
#endif

// A warp copies an array as it is.
template <typename Element, int Count>
__device__ void start_warp_copy(Element (&target)[Count], const Element* source) {
  constexpr int PIECES = sizeof(target) / 16;
#pragma unroll
  for (int first = 0; first < PIECES; first += WARP_SIZE) {
    const int piece = first + lane_id();
    if (first + WARP_SIZE > PIECES && piece >= PIECES) break;
    start_copy_16(reinterpret_cast<uint4*>(target) + piece,
                  reinterpret_cast<const uint4*>(source) + piece);
  }
}

constexpr int STAGED_COLUMNS = 64;
constexpr int STAGED_RUNS = STAGED_COLUMNS / 8;

// A chunk of some rows of 16-bit floats, in runs of eight.
template <int Rows>
struct StagedRows {
  uint4 runs[Rows][STAGED_RUNS];

  // ldmatrix reads the same run of eight rows: neighbours, or every other one of 16. This spreads
  // both kinds over all the banks.
  __device__ static int place(int row, int run) { return run ^ row % 8 ^ row / 8 % 2; }

  // Copies the first `rows` rows. Past their end it writes zeros, which add nothing to a sum.
  template <int Threads>
  __device__ void start_copy(const uint4* first_row, int rows, int runs_per_row, int chunk) {
    const int run = threadIdx.x % STAGED_RUNS;
    const bool is_inside = chunk * STAGED_RUNS + run < runs_per_row;
    const uint4* source = first_row + (is_inside ? chunk * STAGED_RUNS + run : 0);
#pragma unroll
    for (int first = 0; first < Rows; first += Threads / STAGED_RUNS) {
      const int row = first + threadIdx.x % Threads / STAGED_RUNS;
      if (row < rows) {
        start_copy_16(&runs[row][place(row, run)], source + int64_t{row} * runs_per_row, is_inside);
      }
    }
  }

  // Each lane names a row of one of four matrices, as for `load_matrices`.
  __device__ void load(uint32_t (&matrices)[4], int row, int run) const {
    load_matrices(matrices[0], matrices[1], matrices[2], matrices[3], &runs[row][place(row, run)]);
  }
};
