// Copies rows that may start at any bit, so that each starts on a 16-byte boundary and is filled up
// with zeros to the next row. The data stays packed. Vector loads, cp.async and TMA all need this,
// and zeros add nothing to any sum, so no GEMM has to think about a ragged K.
#include "operands/packed_rows.cuh"

constexpr int CHUNK_BITS = 128;

// One thread makes 16 bytes. One launch serves both operands: B's rows follow A's in `aligned`.
extern "C" __global__ void align_rows(ROWS_PARAMETERS(a), ROWS_PARAMETERS(b), int64_t row_bits,
                                      int chunks_per_row, uint4* aligned) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int64_t row = index / chunks_per_row;
  const int64_t bit_in_row = index % chunks_per_row * CHUNK_BITS;
  if (row >= a_rows + b_rows) return;

  const bool in_a = row < a_rows;
  const PackedRows rows = in_a ? ROWS_OF(a) : ROWS_OF(b);
  const SourceWords source = rows.words_from(in_a ? row : row - a_rows, bit_in_row);

  uint32_t five[5];  // which hold 128 bits from anywhere
  if (source.has(5)) {
#pragma unroll
    for (int i = 0; i < 5; ++i) five[i] = source.inside()[i];
  } else {
#pragma unroll
    for (int i = 0; i < 5; ++i) five[i] = source.at_edge(i);
  }

  uint32_t words[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) words[i] = __funnelshift_r(five[i], five[i + 1], source.shift);
  if (bit_in_row + CHUNK_BITS > row_bits) {
#pragma unroll
    for (int i = 0; i < 4; ++i) words[i] = first_bits(words[i], row_bits - bit_in_row - 32 * i);
  }
  aligned[index] = {words[0], words[1], words[2], words[3]};
}
