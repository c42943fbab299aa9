// Rung 5: a larger swizzled tile, moved VECTOR elements at a time: up to 16 bytes an instruction.
// A vector along a row of the source is no vector in the target. So each thread loads a square of
// VECTOR x VECTOR elements and turns it round in registers; the swizzle then moves whole vectors.
//
// VECTOR divides rows, columns and row_stride, so no square crosses an edge. With VECTOR = 1,
// any shape and any strides will do.

#include "transpose/element.cuh"

// A vector moves as one integer of its size, and is taken apart only in registers.
using Packed = Bits<VECTOR * ELEMENT_BYTES>::Type;
union Vector {
  Packed packed;
  Element elements[VECTOR];
};

constexpr int ACROSS = TILE / VECTOR;     // vectors in a row of the tile
constexpr int DOWN = THREADS / ACROSS;    // the threads stand in DOWN rows of ACROSS
constexpr int SQUARES = ACROSS / DOWN;    // for each thread
constexpr int VECTORS_PER_WORD = ceil_div(4, sizeof(Vector));

static_assert(SQUARES * THREADS == ACROSS * ACROSS, "the threads must share the squares evenly");
static_assert((ACROSS & (ACROSS - 1)) == 0, "the XOR must stay inside a row");

// The tile is kept the target's way round, and counted in vectors. Neighbouring lanes write rows
// that are VECTOR apart, so that is the part of the row's number to XOR in.
// For floats this is Sw<4,2,6> o (64,64):(64,1).
__device__ uint32_t offset(uint32_t row, uint32_t vector) {
  return row * ACROSS + (vector ^ (row / VECTOR * VECTORS_PER_WORD % ACROSS));
}

extern "C" __global__ void __launch_bounds__(THREADS)
    transpose_vectorized(const Element* __restrict__ source, Element* __restrict__ target,
                         int64_t rows, int64_t columns, int64_t row_stride, int64_t column_stride) {
  __shared__ Packed tile[TILE * ACROSS];
  const Corner corner = tile_corner(rows, TILE);
  const int height = min(rows - corner.row, int64_t(TILE));
  const int width = min(columns - corner.column, int64_t(TILE));
  const int x = threadIdx.x % ACROSS, y = threadIdx.x / ACROSS;

  // Source to registers. Every load is on its way before the first is waited for.
  source += (corner.row + y * VECTOR) * row_stride + (corner.column + x * VECTOR) * column_stride;
  Vector squares[SQUARES][VECTOR] = {};
#pragma unroll
  for (int square = 0; square < SQUARES; ++square) {
    if ((square * DOWN + y) * VECTOR < height && x * VECTOR < width) {
#pragma unroll
      for (int i = 0; i < VECTOR; ++i) {
        squares[square][i].packed = *reinterpret_cast<const Packed*>(source + i * row_stride);
      }
    }
    source += DOWN * VECTOR * row_stride;
  }

  // Registers to tile: each column of a square becomes a vector.
#pragma unroll
  for (int square = 0; square < SQUARES; ++square) {
#pragma unroll
    for (int j = 0; j < VECTOR; ++j) {
      Vector turned;
#pragma unroll
      for (int i = 0; i < VECTOR; ++i) turned.elements[i] = squares[square][i].elements[j];
      tile[offset(x * VECTOR + j, square * DOWN + y)] = turned.packed;
    }
  }

  __syncthreads();  // a row of the tile holds vectors that other warps wrote

  // Tile to target: the lanes walk along a row of both.
  target += (corner.column + y) * rows + corner.row + x * VECTOR;
#pragma unroll
  for (int step = 0; step < TILE; step += DOWN) {
    if (step + y < width && x * VECTOR < height) {
      *reinterpret_cast<Packed*>(target) = tile[offset(step + y, x)];
    }
    target += DOWN * rows;
  }
}
