// Puts the codes in the order in which rungs 3 to 5 read them. A thread makes one word.
// Rows and columns past the matrix get the code of the value 0.
#include "gemm_weights/order.cuh"

extern "C" __global__ void reorder_codes(const Stored stored, uint32_t* words) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int64_t chunk = index / CHUNK_WORDS;
  const int first_row = chunk / chunks_per_panel(stored.k) * PANEL_ROWS;
  const int first_column = chunk % chunks_per_panel(stored.k) * CHUNK_COLUMNS;

  const int place = index % CHUNK_WORDS;
  const int thread = place / PIECE_WORDS % PANEL_THREADS;
  const int piece = place / PIECE_WORDS / PANEL_THREADS;
  const int first_pair = (piece * PIECE_WORDS + place % PIECE_WORDS) * PAIRS_PER_WORD;

  uint32_t word = 0;
#pragma unroll
  for (int i = 0; i < PAIRS_PER_WORD; ++i) {
    const int row = first_row + row_of_pair(thread, first_pair + i);
    const int column = first_column + column_of_pair(thread, first_pair + i);
    const uint32_t first = row < stored.n && column < stored.k ? stored.codes_from(row, column) : 0;
    const uint32_t second = column + 1 < stored.k ? first >> BITS : 0;
    word |= (widen_code(first) | widen_code(second) << 16) << i * CODE_BITS;
  }
  words[index] = word;
}
