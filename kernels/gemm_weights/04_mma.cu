// Rung 4: tensor cores multiply the pairs as the converters leave them.
// Rung 3 spends three more instructions on each weight, and one more for each further token. Here
// one instruction scales a pair, and one MMA multiplies 256 weights by eight tokens. The reordering
// has given each lane just the weights that mma.sync wants from it.
#include "gemm_weights/mma_loop.cuh"
#include "gemm_weights/reordered.cuh"

struct ReorderedWeights {
  struct alignas(16) Staged {
    Words<PIECE_WORDS> codes[PIECES][TILES * WARP_SIZE];
    Words<SCALE_WORDS> scales[TILES * WARP_SIZE / 4];
  };
  using Held = Share;

  WarpCopier<TILES, sizeof(Staged::codes) / PIECES / TILES> codes;
  WarpCopier<TILES, sizeof(Staged::scales) / TILES> scales;

  // A warp's tiles may lie in several panels. One that lies past the matrix reads the last tile.
  __device__ ReorderedWeights(const Operands& operands, int first_row) {
    const int64_t columns = ceil_div(operands.k, 128) * 128;
    auto row_of = [&](int tile) { return uint32_t(min(first_row + tile * MMA_M, operands.n - 1)); };
    auto first_thread = [&](int tile) { return row_of(tile) % PANEL_ROWS / MMA_M * WARP_SIZE; };
    codes.aim([&](int tile) {
      const ChunkCodes* chunks = static_cast<const ChunkCodes*>(operands.codes);
      const ChunkCodes& first = chunks[row_of(tile) / PANEL_ROWS * (columns / CHUNK_COLUMNS)];
      return &first.pieces[0][first_thread(tile)];
    });
    scales.aim([&](int tile) {
      const SpanScales* spans = static_cast<const SpanScales*>(operands.scales);
      const SpanScales& first = spans[row_of(tile) / PANEL_ROWS * (columns / SPAN_COLUMNS)];
      return &first.quads[first_thread(tile) / 4];
    });
  }

  __device__ void start_copy(Staged& staged, uint32_t chunk) const {
#pragma unroll
    for (int piece = 0; piece < PIECES; ++piece) {
      const uint64_t piece_bytes = piece * sizeof(ChunkCodes) / PIECES;
      codes.start_copy(staged.codes[piece], chunk * sizeof(ChunkCodes) + piece_bytes);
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

extern "C" __global__ __launch_bounds__(THREADS, RESIDENT) void gemm_weights_mma(
    const Operands operands) {
  multiply_on_tensor_cores<ReorderedWeights>(operands);
}
