// Transpose a packed matrix, never unpacked. Column c of the source becomes row c of the output.
//
// A word holds SIDE elements of a row, so SIDE lanes hold a square, which they transpose by
// shuffles. Shared memory lets both the reads and the writes run along rows, 64 bytes at a time.
//
// Output rows are not padded, so they start at any bit and one word can span two rows. Each word is
// written whole, by the tile in which it starts, which reads one extra row of squares to finish it.
#include "common/packed.cuh"

static_assert(BITS == 1 || BITS == 2 || BITS == 4 || BITS == 8, "elements must not straddle words");

constexpr int SIDE = 32 / BITS;  // of a square, in elements
constexpr int SQUARES = 16;      // along each side of a tile
constexpr int TILE_SIDE = SQUARES * SIDE;
constexpr int THREADS = SQUARES * SIDE;  // one for each word in a row of squares

// Where one line of one square lies in shared memory. The padding spreads a column over the banks.
__device__ constexpr int slot(int square_row, int square_column, int line) {
  constexpr int LINE_WORDS = SQUARES + 1;
  return square_row * (SIDE * LINE_WORDS + 2) + line * LINE_WORDS + square_column;
}

// Lane i holds row i of a square, and gets column i. Swap the two off-diagonal quarters, then do
// the same inside each quarter, down to single elements.
__device__ inline uint32_t transpose_square(uint32_t word) {
#pragma unroll
  for (int distance = SIDE / 2; distance > 0; distance /= 2) {
    const int field_bits = distance * BITS;
    const uint32_t even_fields = 0xffffffffu / ((1u << field_bits) + 1);  // such as 0x00ff00ff
    const bool is_later_row = threadIdx.x & distance;
    const uint32_t kept = is_later_row ? ~even_fields : even_fields;
    const uint32_t partner = __shfl_xor_sync(ALL_LANES, word, distance);
    const int rotation = is_later_row ? field_bits : 32 - field_bits;
    word = (word & kept) | (__funnelshift_r(partner, partner, rotation) & ~kept);
  }
  return word;
}

// `rows` is at least SIDE, so that no output word spans more than two output rows.
extern "C" __global__ void __launch_bounds__(THREADS)
transpose_packed(const uint8_t* __restrict__ storage, int64_t storage_bytes, int64_t first_bit,
                 int64_t rows, int64_t columns, int64_t row_stride_bits,
                 uint8_t* __restrict__ dense) {
  __shared__ uint32_t tile[slot(SQUARES + 1, 0, 0)];

  // Neighbouring blocks write neighbouring bytes, so that their partial sectors meet in the cache.
  const uint32_t tiles_down = ceil_div(rows, TILE_SIDE);
  const int64_t first_row = int64_t{TILE_SIDE} * (blockIdx.x % tiles_down);
  const int64_t first_column = int64_t{TILE_SIDE} * (blockIdx.x / tiles_down);
  const int word = threadIdx.x % SQUARES;
  const int line = threadIdx.x / SQUARES;
  const int extra_rows = rows % SIDE == 0 ? 0 : SIDE;
  const int tile_rows = min(rows - first_row, int64_t{TILE_SIDE + extra_rows});
  const int tile_columns = min(columns - first_column, int64_t{TILE_SIDE});

  // Load one word of every SIDE-th row. Those are a whole number of words apart, so they all have
  // the same shift, and if the first and the last lie inside the storage, all do.
  const int64_t column_bit = first_bit + (first_column + word * SIDE) * BITS;
  const int64_t top_bit = column_bit + (first_row + line) * row_stride_bits;
  const int64_t step_bits = SIDE * row_stride_bits;
  const int loads = word * SIDE < tile_columns ? ceil_div(tile_rows - line, SIDE) : 0;
  const WordPair top = locate_bits(storage, top_bit);
  const WordPair bottom = locate_bits(storage, top_bit + (loads - 1) * step_bits);
  if (loads == 0 || (lies_inside(top, storage_bytes) && lies_inside(bottom, storage_bytes))) {
#pragma unroll
    for (int i = 0; i <= SQUARES; ++i) {
      const WordPair pair = {top.byte + i * (step_bits >> 3), top.shift};
      tile[slot(i, word, line)] = load_pair_if(i < loads, storage, pair);
    }
  } else {
#pragma unroll 1
    for (int i = 0; i <= SQUARES; ++i) {
      tile[slot(i, word, line)] = load_32_bits(storage, storage_bytes, top_bit + i * step_bits);
    }
  }

  // In the output, the end of a column is followed by the start of the next. So the rows after the
  // last are the first ones again, one column to the right.
  if (loads <= SQUARES && extra_rows > 0 && word * SIDE < tile_columns) {
    const int64_t wrapped_row = first_row + loads * SIDE + line - rows;
    const int64_t wrapped_bit = column_bit + BITS + wrapped_row * row_stride_bits;
    tile[slot(loads, word, line)] = load_32_bits(storage, storage_bytes, wrapped_bit);
  }
  __syncthreads();  // squares are made of words that other warps loaded

#pragma unroll
  for (int i = 0; i <= SQUARES; ++i) {
    uint32_t& bits = tile[slot(i, threadIdx.x / SIDE, threadIdx.x % SIDE)];
    bits = transpose_square(bits);
  }
  __syncthreads();  // an output row crosses squares that other warps transposed

  // Store one word of every SIDE-th output row, shifted to the output's own word boundaries.
  const int64_t start_bit = ((first_column + line) * rows + first_row) * BITS;
  const int shift = -start_bit & 31;
  if (shift + 32 * word >= tile_rows * BITS) return;  // this word starts in the next output row
  const int64_t total_bits = rows * columns * BITS;
  const int64_t first_index = ((start_bit + shift) >> 5) + word;
  const int stores = ceil_div(tile_columns - line, SIDE);
  const auto output_word = [&](int i) {
    return __funnelshift_r(tile[slot(word, i, line)], tile[slot(word + 1, i, line)], shift);
  };
  if (is_aligned(dense, 4) && first_index + (stores - 1) * rows < total_bits / 32) {
#pragma unroll
    for (int i = 0; i < SQUARES; ++i) {
      if (i < stores) reinterpret_cast<uint32_t*>(dense)[first_index + i * rows] = output_word(i);
    }
  } else {
#pragma unroll 1
    for (int i = 0; i < stores; ++i) {
      store_32_bits(dense, total_bits, first_index + i * rows, output_word(i));
    }
  }
}
