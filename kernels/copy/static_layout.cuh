// Layouts and swizzles as types, so that the compiler folds their arithmetic into constants.
#pragma once

#include "common/types.cuh"

template <uint64_t EXTENT, int64_t STRIDE>
struct Leaf {
  // Takes this leaf's digit off the index, and returns what it adds to the offset.
  template <typename Index>
  __device__ static int64_t take_digit(Index& index) {
    const Index digit = index % static_cast<Index>(EXTENT);
    index /= static_cast<Index>(EXTENT);
    return static_cast<int64_t>(digit) * STRIDE;
  }
};

// XORs the bits under MASK into those SHIFT places lower, or higher if SHIFT is negative.
template <int64_t MASK, int SHIFT>
struct Xor {
  __device__ static int64_t change(int64_t offset) {
    if constexpr (SHIFT >= 0) {
      return (offset & MASK) >> SHIFT;
    } else {
      return (offset & MASK) << -SHIFT;
    }
  }
};

template <typename... Xors>
struct Swizzle {
  __device__ static int64_t apply(int64_t offset) { return (offset ^ ... ^ Xors::change(offset)); }
};

// index -> swizzle(FIRST + the sum of each digit times its stride), in elements.
template <typename Swizzled, int64_t FIRST, typename... Leaves>
struct Layout {
  template <typename Index>
  __device__ static int64_t offset(Index index) {
    int64_t sum = FIRST;
    ((sum += Leaves::take_digit(index)), ...);
    return Swizzled::apply(sum);
  }
};
