// What the transpose kernels share. A transpose only moves bits, so all it knows of an element is
// its size, ELEMENT_BYTES.
//
// Every kernel reads source[row * row_stride + column * column_stride], with strides in elements,
// and writes target[column * rows + row]. Grids are 1-D, since the other axes end at 65,535.
#pragma once

#include "common/types.cuh"

template <int bytes> struct Bits;
template <> struct Bits<1> { using Type = uint8_t; };
template <> struct Bits<2> { using Type = uint16_t; };
template <> struct Bits<4> { using Type = uint32_t; };
template <> struct Bits<8> { using Type = uint64_t; };
template <> struct Bits<16> { using Type = uint4; };

using Element = Bits<ELEMENT_BYTES>::Type;

struct Corner {
  int64_t row, column;
};

// Where this block's square tile starts in the source. Consecutive blocks go down the source,
// which is along the rows of the target.
__device__ inline Corner tile_corner(int64_t rows, int tile) {
  const uint32_t tiles_down = ceil_div(rows, tile);
  return {int64_t(blockIdx.x % tiles_down) * tile, int64_t(blockIdx.x / tiles_down) * tile};
}
