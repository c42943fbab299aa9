// The three operations on two rows of k bits, and how each follows from the others.
//
//   XOR  the positions where they differ: their Hamming distance
//   AND  the positions where both are 1
//   DOT  the dot product, with bit 1 as +1 and bit 0 as -1: agreements less differences
//
// -DOP chooses one. `ones` is the number of 1 bits in the two rows together.
#pragma once
#include "common/gemm_operand.cuh"

enum Operation { XOR, AND, DOT };

constexpr int CHUNK_BITS = 8 * CHUNK_BYTES;
constexpr int STEP_BITS = 8 * STEP_BYTES;

__device__ inline Operand bit_operand(const uint4* chunks, int rows, int k) {
  return {chunks, rows, ceil_div(k, CHUNK_BITS)};
}

__device__ inline int count_ones(uint4 bits) {
  return __popc(bits.x) + __popc(bits.y) + __popc(bits.z) + __popc(bits.w);
}

// On CUDA cores either combination costs the same, so count the one that is wanted.
__device__ inline int count_combined(uint4 a, uint4 b) {
  if (OP == AND) return count_ones({a.x & b.x, a.y & b.y, a.z & b.z, a.w & b.w});
  return count_ones({a.x ^ b.x, a.y ^ b.y, a.z ^ b.z, a.w ^ b.w});
}

// Only the k real bits count: the zeros that fill up a row neither agree nor differ.
__device__ inline int from_combined(int count, int k) { return OP == DOT ? k - 2 * count : count; }

// A position where the rows differ holds one of their ones; a position where both are 1 holds two:
//   ones = differ + 2 * both
__device__ inline int from_xor(int differ, int ones, int k) {
  return OP == AND ? (ones - differ) / 2 : from_combined(differ, k);
}

__device__ inline int from_and(int both, int ones, int k) {
  return OP == AND ? both : from_combined(ones - 2 * both, k);
}
