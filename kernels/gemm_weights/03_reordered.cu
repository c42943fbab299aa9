// Rung 3: the codes are reordered once, so that a few logic instructions convert them.
// One 16-byte load brings a lane 32 weights of 4 bits. Two neighbours lie 16 bits apart, so one
// LOP3 makes both into float16, and one subtraction takes their offset off: see converters.cuh.
//
// The scales are read as they are stored, and applied in float32. So this rung takes any blocks and
// any scales, and serves the weights that the tensor-core rungs cannot.
#include "gemm_weights/operands.cuh"
#include "gemm_weights/order.cuh"

constexpr int WARPS = 8;  // they share 16 rows, and take turns along K
constexpr int ROWS = 16;

// The most columns of a chunk that are sure to share a scale.
constexpr int SCALED_TOGETHER = (BLOCK_COLUMNS | CHUNK_COLUMNS) & -(BLOCK_COLUMNS | CHUNK_COLUMNS);

// Adds a lane's part of a chunk to the sums of its two rows.
template <bool IsWhole>
__device__ void add_chunk(float (&sums)[TOKENS][2], const Operands& operands, const Stored& stored,
                          const Share& share, int first_row, int first_column, int first_token) {
  Scaling scaled[2][2];
#pragma unroll
  for (int run = 0; run < CHUNK_COLUMNS / RUN_COLUMNS; ++run) {
    if (!IsWhole && first_column + run * RUN_COLUMNS >= operands.k) break;
    const int column = first_column + column_of_pair(threadIdx.x, 2 * run);

    float weights[2][2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      if (SCALED_TOGETHER < RUN_COLUMNS || run * RUN_COLUMNS % SCALED_TOGETHER == 0) {
        scaled[r][0] = stored.scaling(first_row + r, column);
        scaled[r][1] = stored.scaling(first_row + r, SCALED_TOGETHER > 1 ? column : column + 1);
      }
      const int pair = 2 * run + r;
      const int word = pair / PAIRS_PER_WORD;
      const uint32_t bits = share.codes[word / PIECE_WORDS].at[word % PIECE_WORDS];
      const Pair offset = CODE_OFFSET ? power_of_two(CODE_BITS - 1) : 0;
      Pair values = convert_pair(bits, pair % PAIRS_PER_WORD, offset);
      if constexpr (CODE_SHIFT > 0) {
        values = times(values, power_of_two(CODE_SHIFT + WIDENING_SHIFT));
      }
      weights[r][0] = scaled[r][0](convert_float16(values));
      weights[r][1] = scaled[r][1](convert_float16(values >> 16));
    }

#pragma unroll
    for (int t = 0; t < TOKENS; ++t) {
      float activations[2];
      load_floats(activations, operands.token(first_token + t) + column);
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        sums[t][r] = fmaf(activations[0], weights[r][0], sums[t][r]);
        sums[t][r] = fmaf(activations[1], weights[r][1], sums[t][r]);
      }
    }
  }
}

extern "C" __global__ __launch_bounds__(WARPS* WARP_SIZE) void gemm_reordered(
    const Operands operands, const Stored stored) {
  static_assert(!BFLOAT && GROUP == 0, "codes become float16 here, whatever the activations are");
  __shared__ float partial_sums[WARPS][TOKENS][ROWS];
  const int warp = threadIdx.x / WARP_SIZE;
  const int lane = threadIdx.x % WARP_SIZE;
  const Tile tile = tile_of_block(ROWS, TOKENS, operands.m);
  const int thread = tile.row % PANEL_ROWS / ROWS * WARP_SIZE + lane;
  const int row = row_of_pair(lane, 0);
  const ChunkCodes* panel = static_cast<const ChunkCodes*>(operands.codes) +
                            int64_t{tile.row / PANEL_ROWS} * chunks_per_panel(operands.k);

  float sums[TOKENS][2] = {};
  const int chunks = ceil_div(operands.k, CHUNK_COLUMNS);
  Share next;
  next.load(panel + min(warp, chunks - 1), nullptr, thread);
  for (int chunk = warp; chunk < chunks; chunk += WARPS) {
    const Share share = next;
    next.load(panel + min(chunk + WARPS, chunks - 1), nullptr, thread);  // arrives while we work
    const int column = chunk * CHUNK_COLUMNS;
    if (column + CHUNK_COLUMNS <= operands.k) {
      add_chunk<true>(sums, operands, stored, share, tile.row + row, column, tile.col);
    } else {
      add_chunk<false>(sums, operands, stored, share, tile.row + row, column, tile.col);
    }
  }

  // Four neighbouring lanes have the same two rows.
#pragma unroll
  for (int i = 0; i < 2 * TOKENS; ++i) {
    float sum = sums[i / 2][i % 2];
    sum += __shfl_xor_sync(ALL_LANES, sum, 1);
    sum += __shfl_xor_sync(ALL_LANES, sum, 2);
    if (lane % 4 == 0) partial_sums[warp][i / 2][row + i % 2] = sum;
  }
  __syncthreads();  // every warp's sums are there

  if (threadIdx.x >= TOKENS * ROWS) return;
  const int t = threadIdx.x / ROWS, r = threadIdx.x % ROWS;
  float total = 0;
#pragma unroll
  for (int other = 0; other < WARPS; ++other) total += partial_sums[other][t][r];
  operands.store(tile.col + t, tile.row + r, operands.ending(tile.row + r)(total));
}
