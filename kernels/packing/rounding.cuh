// The rounding mode, and the draws of the stochastic one. Needs ROUNDING.
#pragma once

#include "common/types.cuh"

enum class Rounding { nearest_even, toward_zero, stochastic };
constexpr Rounding THE_ROUNDING = Rounding::ROUNDING;

__device__ inline uint64_t mix(uint64_t state) {
  state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9;
  state = (state ^ (state >> 27)) * 0x94D049BB133111EB;
  return state ^ (state >> 31);
}

// A number in [0, 1) for each index: the top 24 bits of the SplitMix64 generator.
__device__ inline float uniform(uint64_t seed, uint64_t index) {
  const uint32_t draw = mix(mix(seed) + (index + 1) * 0x9E3779B97F4A7C15) >> 40;
  return draw * 0x1p-24f;
}
