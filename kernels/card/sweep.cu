// Global memory in a chosen pattern, for the time model. -DOP says what is done to it.
//
// Accesses are numbered through the grid, and go to `slots` places that are `stride` bytes apart.
// -DSLOT names the function that gives an access its place.
#include "common/types.cuh"

enum Op { NOTHING, READ, READ_PAST_L1, WRITE, COPY, ADD_INTEGER, ADD_FLOAT };

__device__ inline uint32_t in_order(uint32_t number, uint32_t slots) { return number % slots; }

// These two need a power of two, and then take so few instructions that memory sets the pace.
__device__ inline uint32_t masked(uint32_t number, uint32_t slots) { return number & slots - 1; }

__device__ inline uint32_t scattered(uint32_t number, uint32_t slots) {
  const uint32_t mixed = masked(number * 0x9E3779B1u, slots);
  return masked((mixed ^ mixed >> 11) * 0x85EBCA6Bu, slots);
}

__device__ inline uint32_t folded(uint32_t word) { return word; }
__device__ inline uint32_t folded(uint4 words) { return words.x ^ words.y ^ words.z ^ words.w; }

// A thread has IN_FLIGHT accesses under way in each of its rounds.
extern "C" __global__ void card_sweep(char* source, char* target, int rounds, uint32_t stride,
                                      uint32_t slots) {
  uint32_t number = blockIdx.x * blockDim.x * IN_FLIGHT * rounds + threadIdx.x;
  uint32_t sum = 0;
#pragma unroll 1
  for (int round = 0; round < rounds && OP != NOTHING; ++round) {
    WORD values[IN_FLIGHT] = {};
    uint64_t places[IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; ++i, number += blockDim.x) {
      places[i] = uint64_t(SLOT(number, slots)) * stride;
      const WORD* from = reinterpret_cast<WORD*>(source + places[i]);
      if constexpr (OP == READ || OP == COPY) values[i] = *from;
      if constexpr (OP == READ_PAST_L1) values[i] = __ldcg(from);
    }
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; ++i) {
      char* to = target + places[i];
      if constexpr (OP == READ || OP == READ_PAST_L1) sum ^= folded(values[i]);
      if constexpr (OP == WRITE || OP == COPY) *reinterpret_cast<WORD*>(to) = values[i];
      if constexpr (OP == ADD_INTEGER) atomicAdd(reinterpret_cast<uint32_t*>(to), number);
      if constexpr (OP == ADD_FLOAT) atomicAdd(reinterpret_cast<float*>(to), 1.0f);
    }
  }
  if (sum == 0x12345679) *target = 1;  // almost never, but the compiler must keep the loads
}
