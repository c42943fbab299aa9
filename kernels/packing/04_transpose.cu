// Transpose a packed matrix, never unpacked. Column c of the source becomes row c of the output.
//
// A word holds SIDE elements of a row, so SIDE lanes hold a square, which they transpose by
// shuffles. Shared memory lets both the reads and the writes run along rows, 64 bytes at a time.
//
// Output rows are not padded, so they start at any bit and one word can span two rows. Each word is
// written whole, by the tile in which it starts, which reads one extra row of squares to finish it.
#include "common/packed.cuh"

static_assert(BITS == 1 || BITS == 2 || BITS == 4 || BITS == 8, "elements must not straddle words");

constexpr int THREADS = 256;
constexpr int SIDE = 32 / BITS;
constexpr int TILE_WORDS = 16;
constexpr int TILE_SIDE = TILE_WORDS * SIDE;
constexpr int LOADED_ROWS = TILE_SIDE + SIDE;
constexpr int ROWS_PER_PASS = THREADS / TILE_WORDS;

// Padding after each row, and more after each square, spreads a column over the banks.
__device__ constexpr int slot(int row, int word) {
  return row * (TILE_WORDS + 1) + 2 * (row / SIDE) + word;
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
  __shared__ uint32_t tile[slot(LOADED_ROWS, 0)];
  const uint32_t tiles_down = ceil_div(rows, TILE_SIDE);
  const int64_t first_row = static_cast<int64_t>(blockIdx.x % tiles_down) * TILE_SIDE;
  const int64_t first_column = static_cast<int64_t>(blockIdx.x / tiles_down) * TILE_SIDE;
  const int word = threadIdx.x % TILE_WORDS;
  const int line = threadIdx.x / TILE_WORDS;

  // In the output, the end of a column is followed by the start of the next. So rows past the
  // last are read from the top again, one column to the right.
  const int rows_before_wrap = min(rows - first_row, int64_t{LOADED_ROWS});
  const int64_t wrap_bits = BITS - rows * row_stride_bits;
  const int64_t column = first_column + word * SIDE;
  const int64_t top_bit = first_bit + first_row * row_stride_bits + column * BITS;
  const auto source_bit = [&](int row) {
    return top_bit + row * row_stride_bits + (row < rows_before_wrap ? 0 : wrap_bits);
  };
  const int extra_rows = rows % SIDE == 0 ? 0 : SIDE;
  const int needed_rows = column < columns ? min(rows_before_wrap, TILE_SIDE) + extra_rows : 0;

  // Load with no branch, so that many loads are in flight. The few threads that meet an end of
  // the storage then go over their words again, carefully.
  bool met_an_end = false;
#pragma unroll
  for (int pass = 0; pass < ceil_div(LOADED_ROWS, ROWS_PER_PASS); ++pass) {
    const int row = pass * ROWS_PER_PASS + line;
    const WordPair pair = locate_bits(storage, source_bit(row));
    const bool inside = lies_inside(pair, storage_bytes);
    const uint32_t bits = load_pair_if(row < needed_rows && inside, storage, pair);
    met_an_end |= row < needed_rows && !inside;
    if (row < LOADED_ROWS) tile[slot(row, word)] = bits;
  }
  if (met_an_end) {
#pragma unroll 1
    for (int row = line; row < needed_rows; row += ROWS_PER_PASS) {
      tile[slot(row, word)] = load_32_bits(storage, storage_bytes, source_bit(row));
    }
  }
  __syncthreads();  // squares are made of words that other warps loaded

#pragma unroll 4
  for (int i = threadIdx.x; i < LOADED_ROWS * TILE_WORDS; i += THREADS) {
    uint32_t& bits = tile[slot(i % LOADED_ROWS, i / LOADED_ROWS)];
    bits = transpose_square(bits);
  }
  __syncthreads();  // an output row crosses squares that other warps transposed

  // Shift each output row's words to the output's own word boundaries.
  const int tile_columns = min(columns - first_column, int64_t{TILE_SIDE});
#pragma unroll 4
  for (int c = line; c < tile_columns; c += ROWS_PER_PASS) {
    const int64_t start_bit = ((first_column + c) * rows + first_row) * BITS;
    const int shift = -start_bit & 31;
    const uint32_t low = tile[slot(word * SIDE + c % SIDE, c / SIDE)];
    const uint32_t high = tile[slot((word + 1) * SIDE + c % SIDE, c / SIDE)];
    if (shift + 32 * word < rows_before_wrap * BITS) {
      const int64_t index = ((start_bit + shift) >> 5) + word;
      store_32_bits(dense, rows * columns * BITS, index, __funnelshift_r(low, high, shift));
    }
  }
}
