// operands/align_rows.cu for the tuned rung, with a warp for each row. Where every row has to be
// copied anyway, its ones can be counted on the way, and the start of B marked to stay in the L2
// cache. Otherwise the GEMM's idle warps would read all rows again for that, amid its writes.
//
// Options: the LINES_AT_ONCE, of a word for each lane, that a warp loads before it stores any.
#include "gemm_b1/bit_sums.cuh"
#include "gemm_b1/keep_in_l2.cuh"
#include "operands/packed_rows.cuh"

// The source's words for one row. Its first and last may hang over the ends of the storage. Those
// are then fetched beforehand, so that no branch keeps the other loads from going out together.
struct RowWords {
  const uint32_t* words;
  int begin = 0;
  int end;
  uint32_t first = 0;
  uint32_t last = 0;

  __device__ RowWords(const SourceWords& source, int64_t row_bits)
      : words(source.inside()), end(ceil_div(source.shift + row_bits, 32)) {
    if (source.has(end)) return;
    first = source.at_edge(begin++);
    last = source.at_edge(--end);
  }

  // The source is not read again, and __ldcs tells the caches so.
  __device__ uint32_t at(int word) const {
    return begin <= word && word < end ? __ldcs(words + word) : word == 0 ? first : last;
  }
};

extern "C" __global__ void align_and_count(ROWS_PARAMETERS(a), ROWS_PARAMETERS(b), int row_bits,
                                           int chunks_per_row, uint4* aligned, int* ones) {
  let_next_kernel_start();
  const int64_t row = int64_t{blockIdx.x} * (blockDim.x / WARP_SIZE) + threadIdx.x / WARP_SIZE;
  if (row >= a_rows + b_rows) return;

  const bool in_a = row < a_rows;
  const PackedRows rows = in_a ? ROWS_OF(a) : ROWS_OF(b);
  const SourceWords source = rows.words_from(in_a ? row : row - a_rows, 0);
  const RowWords words(source, row_bits);
  uint32_t* target = reinterpret_cast<uint32_t*>(aligned + row * chunks_per_row);
  const bool keep = !in_a && keeps_row(row - a_rows, chunks_per_row, a_rows);

  int in_lane = 0;
#pragma unroll 1
  for (int first = lane_id(); first < 4 * chunks_per_row; first += LINES_AT_ONCE * WARP_SIZE) {
    uint32_t lines[LINES_AT_ONCE];
#pragma unroll
    for (int line = 0; line < LINES_AT_ONCE; ++line) {
      const int word = first + line * WARP_SIZE;
      lines[line] = __funnelshift_r(words.at(word), words.at(word + 1), source.shift);
    }
#pragma unroll
    for (int line = 0; line < LINES_AT_ONCE; ++line) {
      const int word = first + line * WARP_SIZE;
      const uint32_t bits = first_bits(lines[line], row_bits - 32u * word);
      in_lane += __popc(bits);
      if (word >= 4 * chunks_per_row) break;
      store_and_keep_if(keep, target + word, bits);
    }
  }
  const int in_row = __reduce_add_sync(ALL_LANES, in_lane);
  if (lane_id() == 0) ones[row] = in_row;
}
