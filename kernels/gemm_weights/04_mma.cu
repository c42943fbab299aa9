// Rung 4: tensor cores multiply the pairs as the converters leave them.
// Rung 3 spends three more instructions on each weight, and one more for each further token. Here
// one instruction scales a pair, and one MMA multiplies 256 weights by eight tokens. The reordering
// has given each lane just the weights that mma.sync wants from it.
#include "gemm_weights/mma_loop.cuh"
#include "gemm_weights/reordered.cuh"

static_assert(PANEL_ROWS % WARP_ROWS == 0, "a warp's rows lie in one panel");

struct ReorderedWeights {
  struct alignas(16) Staged {
    Words<PIECE_WORDS> codes[PIECES][TILES * WARP_SIZE];
    Words<SCALE_WORDS> scales[TILES * WARP_SIZE / 4];
  };
  using Held = Share;

  const ChunkCodes* codes;
  const SpanScales* scales;
  int first_thread;

  __device__ ReorderedWeights(const Operands& operands, int first_row) {
    const int64_t panel = min(first_row, operands.n - 1) / PANEL_ROWS;
    const int columns = ceil_div(operands.k, 128) * 128;
    codes = static_cast<const ChunkCodes*>(operands.codes) + panel * (columns / CHUNK_COLUMNS);
    scales = static_cast<const SpanScales*>(operands.scales) + panel * (columns / SPAN_COLUMNS);
    first_thread = first_row % PANEL_ROWS / MMA_M * WARP_SIZE;
  }

  __device__ void start_copy(Staged& staged, uint32_t chunk) const {
#pragma unroll
    for (int piece = 0; piece < PIECES; ++piece) {
      start_warp_copy(staged.codes[piece], codes[chunk].pieces[piece] + first_thread);
    }
    if constexpr (GROUP > 0) {
      const SpanScales& span = scales[chunk / (SPAN_COLUMNS / CHUNK_COLUMNS)];
      start_warp_copy(staged.scales, span.quads + first_thread / 4);
    }
  }

  __device__ Held hold(const Staged& staged, int tile) const {
    const int thread = tile * WARP_SIZE + lane_id();
    Share share;
#pragma unroll
    for (int piece = 0; piece < PIECES; ++piece) share.codes[piece] = staged.codes[piece][thread];
    if constexpr (GROUP > 0) share.scales = staged.scales[thread / 4];
    return share;
  }
};

extern "C" __global__ __launch_bounds__(THREADS) void gemm_weights_mma(const Operands operands) {
  multiply_on_tensor_cores<ReorderedWeights>(operands);
}
