// One step of an operand in shared memory, with its rows padded against bank conflicts.
#pragma once
#include "common/gemm_operand.cuh"
#include "common/mma.cuh"

template <int Rows>
struct PaddedTile {
  // Rows of 128 bytes would all start in bank 0. A spare chunk starts each four banks further on.
  uint4 chunks[Rows][STEP_CHUNKS + 1];

  // The whole block copies together. Whatever lies outside the operand becomes zeros.
  __device__ void load(const Operand& operand, int first_row, int step) {
    for (int index = threadIdx.x; index < Rows * STEP_CHUNKS; index += blockDim.x) {
      const int row = index / STEP_CHUNKS;
      const int chunk = index % STEP_CHUNKS;
      uint4 value = {0, 0, 0, 0};
      if (operand.contains(first_row + row, step * STEP_CHUNKS + chunk)) {
        value = *operand.at(first_row + row, step * STEP_CHUNKS + chunk);
      }
      chunks[row][chunk] = value;
    }
  }

  // This lane's word of an MMA operand: `half` chooses between the two chunks of a 32-byte slice.
  __device__ uint32_t lane_word(int first_row, int slice, int half) const {
    const uint4& chunk = chunks[first_row + lane_group()][2 * slice + half];
    return reinterpret_cast<const uint32_t*>(&chunk)[lane_member()];
  }

  __device__ void read_a(uint32_t (&a)[4], int first_row, int slice) const {
    a[0] = lane_word(first_row, slice, 0);
    a[1] = lane_word(first_row + 8, slice, 0);
    a[2] = lane_word(first_row, slice, 1);
    a[3] = lane_word(first_row + 8, slice, 1);
  }

  // The operands of two MMAs side by side: 16 rows of B.
  __device__ void read_b(uint32_t (&left)[2], uint32_t (&right)[2], int first_row,
                         int slice) const {
    left[0] = lane_word(first_row, slice, 0);
    left[1] = lane_word(first_row, slice, 1);
    right[0] = lane_word(first_row + 8, slice, 0);
    right[1] = lane_word(first_row + 8, slice, 1);
  }
};
