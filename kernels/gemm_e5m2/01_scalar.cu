// Rung 1: every product and sum in integer instructions, one lane after another.
// A block works on a 32 x 32 tile of C, one element a thread, from tiles of 32 x 32 words.
#include "common/e5m2_scalar.cuh"
#include "words.cuh"

constexpr int TILE = 32;
static_assert(TILE == STEP_WORDS, "each thread loads one word of each operand");

extern "C" __global__ void __launch_bounds__(TILE * TILE)
gemm_e5m2_scalar(const uint4* a_chunks, const uint4* b_chunks, SCALE_PARAMETERS(a),
                 SCALE_PARAMETERS(b), Output* c, int m, int n, int k) {
  // B is K-major, so a warp reads a column of its tile. One word of padding spreads it over banks.
  __shared__ uint32_t a_tile[TILE][STEP_WORDS + 1];
  __shared__ uint32_t b_tile[TILE][STEP_WORDS + 1];

  const Operand a = fp8_operand(a_chunks, m, k);
  const Operand b = fp8_operand(b_chunks, n, k);
  const Results results{SCALE_FIELDS(a), SCALE_FIELDS(b), c, m, n};
  const Tile tile = tile_of_block(TILE, TILE, n);
  const int y = threadIdx.x / TILE;
  const int x = threadIdx.x % TILE;

  uint32_t sums = 0;
  for (int step = 0; step < a.steps(); ++step) {
    a_tile[y][x] = load_word(a, tile.row + y, step * STEP_WORDS + x);
    b_tile[y][x] = load_word(b, tile.col + y, step * STEP_WORDS + x);
    __syncthreads();  // the tiles are whole before anyone reads them

#pragma unroll 1
    for (int word = 0; word < words_in_step(a, step); ++word) {
      sums = scalar::multiply_add(a_tile[y][word], b_tile[x][word], sums);
    }
    __syncthreads();  // everyone has read the tiles before they are overwritten
  }

  results.store(tile.row + y, tile.col + x, scalar::sum_lanes(sums));
}
