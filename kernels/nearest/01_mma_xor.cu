// Rung 1: the tensor cores' XOR instruction gives distances, and only each group's least is kept.
// Read groups.cuh first, which says how that finds the nearest rows.
#include "nearest/warp_search.cuh"

struct XorStrip {
  int differ[QUERY_MMAS][STRIP_MMAS][4] = {};

  __device__ void add(const Fragments& fragments) {
#pragma unroll
    for (int j = 0; j < STRIP_MMAS; ++j) {
#pragma unroll
      for (int i = 0; i < QUERY_MMAS; ++i) {
        mma_xor_popc(differ[i][j], fragments.a[i], fragments.b[j]);
      }
    }
  }

  __device__ int score(int i, int j, int r) const { return differ[i][j][r]; }
};

extern "C" __global__ __launch_bounds__(THREADS, 1) void nearest_mma_xor(
    const uint4* a_bits, const uint4* b_bits, int* minima, int m, int n, int chunks_per_row) {
  const Operand a{a_bits, m, chunks_per_row};
  const Operand b{b_bits, n, chunks_per_row};
  find_minima<XorStrip>(a, b, Minima{minima, m, n});
}
