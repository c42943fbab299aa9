// Rung 2: rung 1 with the AND instruction, since Hopper only emulates XOR.
// A score then needs each row's count of ones. One more MMA, with queries that are all ones, puts
// that count in the very lanes that need it. So B is still read only once.
#include "nearest/warp_search.cuh"

struct AndStrip {
  int both[QUERY_MMAS][STRIP_MMAS][4] = {};
  int b_ones[STRIP_MMAS][4] = {};

  __device__ void add(const Fragments& fragments) {
    const uint32_t all_ones[4] = {~0u, ~0u, ~0u, ~0u};
#pragma unroll
    for (int j = 0; j < STRIP_MMAS; ++j) {
      mma_and_popc(b_ones[j], all_ones, fragments.b[j]);
#pragma unroll
      for (int i = 0; i < QUERY_MMAS; ++i) {
        mma_and_popc(both[i][j], fragments.a[i], fragments.b[j]);
      }
    }
  }

  __device__ int score(int i, int j, int r) const {
    return score_from_and(both[i][j][r], b_ones[j][r]);
  }
};

extern "C" __global__ __launch_bounds__(THREADS, 1) void nearest_mma_and(
    const uint4* a_bits, const uint4* b_bits, int* minima, int m, int n, int chunks_per_row) {
  const Operand a{a_bits, m, chunks_per_row};
  const Operand b{b_bits, n, chunks_per_row};
  find_minima<AndStrip>(a, b, Minima{minima, m, n});
}
