// Reordered weights: each thread finds the codes of its own MMA operands side by side.
//
// A panel is 64 rows of weights, and a chunk is 64 columns of a panel. A chunk is shared out among
// 128 threads as wgmma wants its operand A, which is also how four warps want it for mma.sync.
// Register r of a thread's slice s (16 columns) holds pair number 4 * s + r:
//
//   row     2 * (thread / 4) + r % 2
//   columns 16 * s + 8 * (r / 2) + 2 * (thread % 4), and the next
//
// To the MMA, a thread's two rows are eight apart. They are really neighbours, so that their
// results can be stored together.
//
//   codes    ChunkCodes [panel][chunk]
//   scales   SpanScales [panel][span]     a span is a chunk, or a group if that is longer
//   factors  float      [row]             multiplies the row's finished sums
//
// Options: GROUP, the columns that share a scale (16, 32, 64 or 128, or 0 if the factors do all
// the scaling); ZERO_POINTS; and BYTE_SCALES, for NVFP4's.
#pragma once
#include "gemm_weights/converters.cuh"

constexpr int PANEL_ROWS = 64;
constexpr int PANEL_THREADS = 128;
constexpr int CHUNK_COLUMNS = 64;
constexpr int SLICE_COLUMNS = 16;
constexpr int CHUNK_SLICES = CHUNK_COLUMNS / SLICE_COLUMNS;

constexpr int SPAN_COLUMNS = GROUP > CHUNK_COLUMNS ? GROUP : CHUNK_COLUMNS;
constexpr int SPAN_GROUPS = GROUP ? SPAN_COLUMNS / GROUP : 1;

// The factor of a row is chosen so that its 16-bit scales are below 2^SCALE_CEILING. Then no weight
// overflows, and small ones have as much room as float16 can give.
constexpr int SCALE_CEILING = BFLOAT                   ? CODE_SHIFT
                              : KIND == Codes::INTEGER ? 15 - CODE_BITS
                              : KIND == Codes::E5M2    ? 0
                                                       : 15;

// Scales that stay E4M3 are widened to 2^BYTE_SCALE_SHIFT times their value.
constexpr int BYTE_SCALE_SHIFT = BFLOAT ? 118 : 7;

// Words that one instruction loads.
template <int Count>
struct alignas(Count < 4 ? 4 * Count : 16) Words {
  uint32_t at[Count];
};

// A thread's 16 pairs take CODE_BITS words. Eight come in two pieces, since a load takes four.
constexpr int PIECE_WORDS = CODE_BITS < 4 ? CODE_BITS : 4;
constexpr int PIECES = CODE_BITS / PIECE_WORDS;

struct ChunkCodes {
  Words<PIECE_WORDS> pieces[PIECES][PANEL_THREADS];
};

// Four neighbouring lanes have the same two rows, and so the same scales. For each group they have
// a pair of scales, the even row's first, and then any pair of zero points.
constexpr int SCALE_WORDS = BYTE_SCALES ? SPAN_GROUPS / 2 : SPAN_GROUPS * (1 + ZERO_POINTS);

struct SpanScales {
  Words<SCALE_WORDS> quads[PANEL_THREADS / 4];
};

// One thread's part of a chunk, in registers.
struct Share {
  Words<PIECE_WORDS> codes[PIECES];
  Words<SCALE_WORDS> scales;

  // `thread` is 0 to 127. With no groups, `span` is not read.
  __device__ void load(const ChunkCodes* chunk, const SpanScales* span, int thread) {
#pragma unroll
    for (int piece = 0; piece < PIECES; ++piece) codes[piece] = chunk->pieces[piece][thread];
    if constexpr (GROUP > 0) scales = span->quads[thread / 4];
  }

  __device__ static int group_of(int slice) { return slice * SPAN_GROUPS / CHUNK_SLICES; }

  // The operand A of one MMA, not yet scaled. `slice` must be known when compiling.
  __device__ void convert(Pair (&a)[4], int slice) const {
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      const int pair = 4 * slice + r;
      const int word = pair / PAIRS_PER_WORD;
      const uint32_t bits = codes[word / PIECE_WORDS].at[word % PIECE_WORDS];
      a[r] = convert_pair(bits, pair % PAIRS_PER_WORD, zero_of(group_of(slice), r % 2));
    }
  }

  // The same, scaled.
  __device__ void dequantize(Pair (&a)[4], int slice) const {
    convert(a, slice);
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      if constexpr (GROUP > 0) {
        a[r] = times(a[r], spread(scales_of(group_of(slice)), r % 2));
      } else if constexpr (CODE_SHIFT > 0) {
        a[r] = times(a[r], power_of_two(CODE_SHIFT));
      }
    }
  }

  // Without zero points, a code stands for its distance from the middle of its range.
  __device__ Pair zero_of(int group, int row) const {
    if constexpr (ZERO_POINTS) return spread(scales.at[2 * group + 1], row);
    return power_of_two(CODE_BITS - 1);
  }

  __device__ Pair scales_of(int group) const {
    if constexpr (BYTE_SCALES) {
      // As in the converters, the bytes are moved into place, and multiplying corrects the bias.
      const uint32_t bytes = __byte_perm(scales.at[group / 2], 0, group % 2 ? 0x4342 : 0x4140);
      const Pair moved = bytes << (FRACTION_BITS - 3);
      constexpr int TOO_SMALL = EXPONENT_BIAS - 7;
      if constexpr (!BFLOAT) return times(moved, power_of_two(TOO_SMALL + BYTE_SCALE_SHIFT));
      return times(times(moved, power_of_two(TOO_SMALL)), power_of_two(BYTE_SCALE_SHIFT));
    } else {
      return scales.at[group * (1 + ZERO_POINTS)];
    }
  }
};
