// Rung 2: the weights are dequantised in registers, just before they are used.
// Only the codes and the scales cross the memory bus. But each weight now takes two shifts, a
// conversion and a multiplication of its own, and the instructions set the time, not the bytes.
#include "gemm_weights/core_loop.cuh"
#include "gemm_weights/stored.cuh"

extern "C" __global__ __launch_bounds__(THREADS) void gemm_in_registers(const Operands operands,
                                                                        const Stored stored) {
  multiply_on_cores(operands, [&](float (&weights)[RUN_COLUMNS], int row, int column) {
    stored.dequantize(weights, row, column);
  });
}
