// Rung 4: tensor cores multiply the pairs as the converters leave them.
// Rung 3 spends three more instructions on each weight, and one more for each further token. Here
// one instruction scales a pair, and one MMA multiplies 256 weights by eight tokens. The reordering
// has given each lane just the weights that mma.sync wants from it.
#include "gemm_weights/mma_loop.cuh"
#include "gemm_weights/reordered.cuh"

static_assert(PANEL_ROWS % WARP_ROWS == 0, "a warp's rows lie in one panel");

// The first chunk or span of a row's panel. A row past the matrix reads the last panel.
template <typename Part>
__device__ const Part* first_of(const void* parts, int columns, const Operands& operands, int row) {
  const int64_t panel = min(row, operands.n - 1) / PANEL_ROWS;
  return static_cast<const Part*>(parts) + panel * (ceil_div(operands.k, 128) * (128 / columns));
}

struct ReorderedWeights {
  struct alignas(16) Staged {
    Words<PIECE_WORDS> codes[PIECES][TILES * WARP_SIZE];
    Words<SCALE_WORDS> scales[TILES * WARP_SIZE / 4];
  };
  using Held = Share;

  WarpCopier codes;
  WarpCopier scales;

  __device__ ReorderedWeights(const Operands& operands, int first_row)
      : codes(first_of<ChunkCodes>(operands.codes, CHUNK_COLUMNS, operands, first_row)->pieces[0] +
              first_row % PANEL_ROWS * 2),
        scales(first_of<SpanScales>(operands.scales, SPAN_COLUMNS, operands, first_row)->quads +
               first_row % PANEL_ROWS / 2) {}

  __device__ void start_copy(Staged& staged, uint32_t chunk) const {
#pragma unroll
    for (int piece = 0; piece < PIECES; ++piece) {
      const uint64_t offset_bytes = chunk * sizeof(ChunkCodes) + piece * sizeof(ChunkCodes) / PIECES;
      codes.start_copy(staged.codes[piece], offset_bytes);
    }
    if constexpr (GROUP > 0) {
      scales.start_copy(staged.scales, chunk / (SPAN_COLUMNS / CHUNK_COLUMNS) * sizeof(SpanScales));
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
