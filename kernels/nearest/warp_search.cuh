// The first pass with mma.sync. A warp takes one group of B and up to 64 queries.
//
// Fragments come straight from global memory. With few queries each row of B is used once, so a
// stop in shared memory would gain nothing.
//
// Options: QUERY_MMAS (1, 2 or 4), the warp's queries in sixteens.
#pragma once
#include "nearest/groups.cuh"

constexpr int THREADS = 128;
constexpr int WARP_QUERIES = QUERY_MMAS * MMA_M;

// A group is multiplied in strips, so that the sums fit in registers.
constexpr int STRIP_MMAS = 4;
constexpr int STRIP_ROWS = STRIP_MMAS * MMA_N;

// The operands of a strip's MMAs, for 256 bits of K.
struct Fragments {
  uint32_t a[QUERY_MMAS][4];
  uint32_t b[STRIP_MMAS][2];
};

// A count of bits does not depend on their order, if A and B agree on it. So a lane need not fetch
// the very words that mma.cuh lists. It takes 16 bytes in a row, which serve two MMAs.
__device__ inline uint4 lane_chunk(const Operand& operand, int first_row, int first_chunk) {
  const int row = min(first_row + lane_group(), operand.rows - 1);  // the extra ones are ignored
  const int chunk = first_chunk + lane_member();
  return chunk < operand.chunks_per_row ? __ldg(operand.at(row, chunk)) : uint4{0, 0, 0, 0};
}

template <typename Strip>
__device__ void multiply(Strip& strip, const Operand& a, const Operand& b, Tile tile) {
#pragma unroll 1
  for (int chunk = 0; chunk < a.chunks_per_row; chunk += 4) {
    Fragments first, second;
#pragma unroll
    for (int j = 0; j < STRIP_MMAS; ++j) {
      const uint4 bits = lane_chunk(b, tile.col + j * MMA_N, chunk);
      first.b[j][0] = bits.x;
      first.b[j][1] = bits.y;
      second.b[j][0] = bits.z;
      second.b[j][1] = bits.w;
    }
#pragma unroll
    for (int i = 0; i < QUERY_MMAS; ++i) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const uint4 bits = lane_chunk(a, tile.row + i * MMA_M + 8 * half, chunk);
        first.a[i][half] = bits.x;
        first.a[i][half + 2] = bits.y;
        second.a[i][half] = bits.z;
        second.a[i][half + 2] = bits.w;
      }
    }
    strip.add(first);
    strip.add(second);
  }
}

// The least score that this lane holds for one of its queries.
template <typename Strip>
__device__ int least_in_lane(const Strip& strip, int i, int half, int rows_left) {
  int least = FAR;
#pragma unroll
  for (int j = 0; j < STRIP_MMAS; ++j) {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const int row = j * MMA_N + 2 * lane_member() + side;
      if (row < rows_left) least = min(least, strip.score(i, j, 2 * half + side));
    }
  }
  return least;
}

// A rung's `Strip` has add(fragments), and score(i, j, r) for result r of MMA (i, j).
template <typename Strip>
__device__ void find_minima(const Operand& a, const Operand& b, const Minima& minima) {
  // Neighbouring blocks take the same groups, so all but the first find them in the L2 cache.
  const int blocks_down = ceil_div(a.rows, WARP_QUERIES);
  const int first_query = blockIdx.x % blocks_down * WARP_QUERIES;
  const int group = blockIdx.x / blocks_down * (THREADS / WARP_SIZE) + threadIdx.x / WARP_SIZE;
  if (group >= minima.groups) return;

  int least[QUERY_MMAS][2];
#pragma unroll
  for (int i = 0; i < QUERY_MMAS; ++i) least[i][0] = least[i][1] = FAR;

#pragma unroll 1
  for (int row = group * GROUP_ROWS; row < (group + 1) * GROUP_ROWS; row += STRIP_ROWS) {
    Strip strip;
    multiply(strip, a, b, Tile{first_query, row});
#pragma unroll
    for (int i = 0; i < QUERY_MMAS; ++i) {
      least[i][0] = min(least[i][0], least_in_lane(strip, i, 0, b.rows - row));
      least[i][1] = min(least[i][1], least_in_lane(strip, i, 1, b.rows - row));
    }
  }

#pragma unroll
  for (int i = 0; i < QUERY_MMAS; ++i) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int query = first_query + i * MMA_M + 8 * half + lane_group();
      const int score = least_in_quad(least[i][half]);
      if (lane_member() == 0) minima.store(query, group, score);
    }
  }
}
