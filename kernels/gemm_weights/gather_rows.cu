// Copies a matrix of any strides, so that its rows start on 16-byte boundaries and are filled up
// with zeros. If `column_order` is not null, column j of the copy is that column of the source.
//
// Needs ELEMENT, an unsigned integer of the elements' size. A thread makes eight.
#include "common/types.cuh"

struct alignas(16) Run {
  ELEMENT at[8];
};

extern "C" __global__ void gather_rows(const ELEMENT* source, int64_t row_stride,
                                       int64_t column_stride, const int* column_order, int rows,
                                       int columns, Run* runs) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int64_t row = index / ceil_div(columns, 8);
  const int first_column = index % ceil_div(columns, 8) * 8;
  if (row >= rows) return;

  Run run = {};
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int column = first_column + i;
    if (column >= columns) continue;
    const int from = column_order ? column_order[column] : column;
    run.at[i] = source[row * row_stride + from * column_stride];
  }
  runs[index] = run;
}
