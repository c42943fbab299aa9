// Stands in for CUDA's header: a reduction over a tile.
#pragma once
#include "../cooperative_groups.h"

namespace cooperative_groups {

#define LABKIT_REDUCTION(name, result) \
  template <class __T> struct name { LABKIT_DEVICE __T operator()(__T __a, __T __b) const { return result; } };
LABKIT_REDUCTION(plus, __a + __b)
LABKIT_REDUCTION(less, __b < __a ? __b : __a)
LABKIT_REDUCTION(greater, __a < __b ? __b : __a)
LABKIT_REDUCTION(bit_and, __a & __b)
LABKIT_REDUCTION(bit_or, __a | __b)
LABKIT_REDUCTION(bit_xor, __a ^ __b)

template <unsigned __Size, class __T, class __Combine>
LABKIT_DEVICE __T reduce(thread_block_tile<__Size> __tile, __T __value, __Combine __combine) {
  for (int __gap = __Size / 2; __gap; __gap /= 2) {
    __value = __combine(__value, __tile.shfl_xor(__value, __gap));
  }
  return __value;
}

}  // namespace cooperative_groups
