// Rung 1: dequantize.cu writes the weights out as floats, and this multiplies by those.
// A 4-bit weight then costs half a byte to read, four bytes to write and four to read again. So the
// small format makes the product slower than it is with weights that were never quantised.
//
// Needs WEIGHT: float, or the type of weights that are a plain array already.
#include "gemm_weights/core_loop.cuh"

extern "C" __global__ __launch_bounds__(THREADS) void gemm_dequantize_first(
    const Operands operands) {
  const WEIGHT* matrix = static_cast<const WEIGHT*>(operands.codes);
  multiply_on_cores(operands, [&](float (&weights)[RUN_COLUMNS], int row, int column) {
    load_floats(weights, matrix + int64_t{row} * operands.runs() * RUN_COLUMNS + column);
  });
}
