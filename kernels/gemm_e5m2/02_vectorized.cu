// Rung 2: the same sums in the same order, with the half2 unit doing two lanes an instruction.
// Words are widened once, on their way into shared memory. A thread keeps 4 x 4 elements of C, so
// that 8 loads feed 64 multiply-adds, and nearly every instruction is arithmetic or rounding.
#include "common/e5m2_vectorized.cuh"
#include "words.cuh"

using namespace vectorized;

constexpr int SIDE_THREADS = 16;
constexpr int THREADS = SIDE_THREADS * SIDE_THREADS;
constexpr int OWN = 4;  // rows, and columns, of C for each thread
constexpr int TILE = SIDE_THREADS * OWN;

using SharedTile = Lanes[TILE][STEP_WORDS + 1];

__device__ inline void load_tile(SharedTile& tile, const Operand& matrix, int first_row, int step) {
  const int word = threadIdx.x % STEP_WORDS;
#pragma unroll
  for (int pass = 0; pass < TILE; pass += THREADS / STEP_WORDS) {
    const int row = pass + threadIdx.x / STEP_WORDS;
    tile[row][word] = widen(load_word(matrix, first_row + row, step * STEP_WORDS + word));
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, 2)
gemm_e5m2_vectorized(const uint4* a_chunks, const uint4* b_chunks, SCALE_PARAMETERS(a),
                     SCALE_PARAMETERS(b), Output* c, int m, int n, int k) {
  __shared__ SharedTile a_tile;
  __shared__ SharedTile b_tile;

  const Operand a = fp8_operand(a_chunks, m, k);
  const Operand b = fp8_operand(b_chunks, n, k);
  const Results results{SCALE_FIELDS(a), SCALE_FIELDS(b), c, m, n};
  const Tile tile = tile_of_block(TILE, TILE, n);
  const int y = threadIdx.x / SIDE_THREADS;
  const int x = threadIdx.x % SIDE_THREADS;

  Lanes sums[OWN][OWN] = {};
  for (int step = 0; step < a.steps(); ++step) {
    load_tile(a_tile, a, tile.row, step);
    load_tile(b_tile, b, tile.col, step);
    __syncthreads();  // the tiles are whole before anyone reads them

#pragma unroll 1
    for (int word = 0; word < words_in_step(a, step); ++word) {
#pragma unroll
      for (int i = 0; i < OWN; ++i) {
#pragma unroll
        for (int j = 0; j < OWN; ++j) {
          const Lanes a_lanes = a_tile[y + SIDE_THREADS * i][word];
          const Lanes b_lanes = b_tile[x + SIDE_THREADS * j][word];
          sums[i][j] = multiply_add(a_lanes, b_lanes, sums[i][j]);
        }
      }
    }
    __syncthreads();  // everyone has read the tiles before they are overwritten
  }

#pragma unroll
  for (int i = 0; i < OWN; ++i) {
#pragma unroll
    for (int j = 0; j < OWN; ++j) {
      const int row = tile.row + y + SIDE_THREADS * i;
      const int col = tile.col + x + SIDE_THREADS * j;
      results.store(row, col, sum_lanes(sums[i][j]));
    }
  }
}
