// The search for each query's k nearest rows of B takes two passes, whatever the data.
//
//   1. A rung multiplies every query by every row, like a GEMM. But of each group of GROUP_ROWS
//      neighbouring rows it stores only the least score.
//   2. select.cu picks the k groups with the least minima, and measures their rows again.
//
// Nothing is missed: a row of any other group loses to the best row of each of those k.
//
// A score is a distance, less any amount that depends only on the query.
//
// Options: GROUP_ROWS (32, 64, 128 or 256).
#pragma once
#include "common/gemm_operand.cuh"
#include "common/mma.cuh"

// Above any score. It stands for the rows past the end of B.
constexpr int FAR = 1 << 30;

// The distance is ones(a) + ones(b) - 2 * both, and the first term is the same for all of B.
__device__ inline int score_from_and(int both, int b_ones) { return b_ones - 2 * both; }

// The four lanes of a quad hold one query's results: see mma.cuh. All of them get the answer.
__device__ inline int least_in_quad(int score) {
  score = min(score, __shfl_xor_sync(ALL_LANES, score, 1));
  return min(score, __shfl_xor_sync(ALL_LANES, score, 2));
}

// What the first pass leaves for the second: a row for each query, and a column for each group.
struct Minima {
  int* scores;
  int queries;
  int groups;

  __device__ Minima(int* scores, int m, int n)
      : scores(scores), queries(m), groups(ceil_div(n, GROUP_ROWS)) {}

  __device__ void store(int query, int group, int score) const {
    if (query < queries && group < groups) scores[int64_t{query} * groups + group] = score;
  }
};
