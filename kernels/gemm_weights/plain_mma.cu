// Rung 4 for weights that are a plain array of the activations' type. There is nothing to convert,
// and ldmatrix deals the weights out to the lanes, so they need no reordering.
#include "gemm_weights/mma_loop.cuh"

struct PlainWeights {
  using Staged = StagedRows<WARP_ROWS>;

  struct Held {
    const Staged* staged;
    int row;

    __device__ void dequantize(Pair (&a)[4], int slice) const {
      staged->load(a, row, 2 * slice + lane_id() / 16);
    }
  };

  RowCopier<WARP_ROWS, WARP_SIZE> copier;

  // A warp that lies past the last row multiplies that row, and stores nothing.
  __device__ PlainWeights(const Operands& operands, int first_row)
      : copier(static_cast<const uint4*>(operands.codes) +
                   int64_t{min(first_row, operands.n - 1)} * operands.runs(),
               min(max(operands.n - first_row, 1), WARP_ROWS), operands.runs()) {}

  __device__ void start_copy(Staged& staged, int chunk) const { copier.start_copy(staged, chunk); }

  // The even rows are the operand's upper half, so that a lane's two rows are neighbours.
  __device__ Held hold(const Staged& staged, int tile) const {
    const int row = tile * MMA_M + 2 * (lane_id() % 8) + lane_id() / 8 % 2;
    return {&staged, min(row, copier.rows - 1)};
  }
};

extern "C" __global__ __launch_bounds__(THREADS, RESIDENT) void gemm_plain_mma(
    const Operands operands) {
  multiply_on_tensor_cores<PlainWeights>(operands);
}
