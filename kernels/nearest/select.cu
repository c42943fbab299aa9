// The second pass, with a block for each query: from the groups' minima to the k nearest rows.
// See groups.cuh. Every rung ends with this kernel.
#include "nearest/groups.cuh"
#include "nearest/row_teams.cuh"
#include "nearest/shortlist.cuh"

// A thread that waited for each minimum in turn would spend nearly all its time waiting.
constexpr int LOADS_IN_FLIGHT = 8;

__device__ void offer_groups(Shortlist& best, const int* minima, int groups) {
  for (int first = 0; first < groups; first += LOADS_IN_FLIGHT * THREADS) {
    int scores[LOADS_IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < LOADS_IN_FLIGHT; ++i) {
      const int group = first + i * THREADS + threadIdx.x;
      scores[i] = group < groups ? minima[group] : FAR;
    }
#pragma unroll
    for (int i = 0; i < LOADS_IN_FLIGHT; ++i) {
      const int group = first + i * THREADS + threadIdx.x;
      best.offer(group < groups ? make_key(scores[i], group) : NO_KEY);
    }
  }
}

__device__ void offer_rows(Shortlist& best, const uint4* query, const Operand& b, const int* groups,
                           int count) {
  for (int first = 0; first < count * GROUP_ROWS; first += THREADS) {
    const int place = first + threadIdx.x;
    Key key = NO_KEY;
    if (place < count * GROUP_ROWS) {  // true for all of a warp or for none
      const int row = groups[place / GROUP_ROWS] * GROUP_ROWS + place % GROUP_ROWS;
      const int distance = distance_to_row(b, row, [&](int chunk) { return query[chunk]; });
      if (row < b.rows) key = make_key(distance, row);
    }
    best.offer(key);
  }
}

extern "C" __global__ __launch_bounds__(THREADS, 4) void nearest_select(
    const uint4* a_bits, const uint4* b_bits, const int* minima, int64_t* indices, int* distances,
    int m, int n, int chunks_per_row, int k) {
  const Operand a{a_bits, m, chunks_per_row};
  const Operand b{b_bits, n, chunks_per_row};
  const int query = blockIdx.x;
  const int groups = ceil_div(n, GROUP_ROWS);

  __shared__ SharedList list;
  __shared__ int best_groups[CAPACITY / 2];  // the host makes CAPACITY at least 2 * k
  if (threadIdx.x == 0) list.added = 0;
  __syncthreads();  // the count is set before anyone adds to it
  Shortlist best{list, k};

  // The k best groups, or all of them if there are fewer.
  offer_groups(best, minima + int64_t{query} * groups, groups);
  best.keep_best();
  const int chosen = best.held;
  for (int i = threadIdx.x; i < chosen; i += THREADS) {
    best_groups[i] = index_of(list.keys[i]);
  }
  __syncthreads();  // the groups are copied before anyone reads them, or refills the list

  // The k best of their rows.
  best.clear();
  offer_rows(best, a.at(query, 0), b, best_groups, chosen);
  best.keep_best();
  for (int i = threadIdx.x; i < k; i += THREADS) {
    indices[int64_t{query} * k + i] = index_of(list.keys[i]);
    distances[int64_t{query} * k + i] = score_of(list.keys[i]);
  }
}
