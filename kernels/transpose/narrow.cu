// Beside the ladder: for a matrix with only a few rows or columns, such as N x 3 points.
// A square tile would be nearly empty. Here a block takes one stretch of the long side, and always
// writes contiguously. Its reads are scattered, but so close together that the cache joins them.

#include "transpose/element.cuh"

extern "C" __global__ void transpose_narrow(const Element* __restrict__ source,
                                            Element* __restrict__ target, int64_t rows,
                                            int64_t columns, int64_t row_stride,
                                            int64_t column_stride) {
  const int64_t first = int64_t(blockIdx.x) * blockDim.x;  // along the long side

  if (rows >= columns) {
    // The target has a few long rows: the lanes walk along each in turn.
    const int64_t row = first + threadIdx.x;
    if (row >= rows) return;
#pragma unroll 4
    for (int column = 0; column < columns; ++column) {
      target[column * rows + row] = source[row * row_stride + column * column_stride];
    }
  } else {
    // The target has many short rows, one after another: the lanes walk straight through them.
    const uint32_t length = rows;
    const uint32_t count = length * min(columns - first, int64_t(blockDim.x));
    source += first * column_stride;
    target += first * rows;
#pragma unroll 4
    for (uint32_t index = threadIdx.x; index < count; index += blockDim.x) {
      target[index] = source[index % length * row_stride + index / length * column_stride];
    }
  }
}
