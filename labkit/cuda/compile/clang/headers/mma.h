// Stands in for CUDA's header: wmma on 16 x 16 x 16 tiles of half.
#pragma once
#include "cuda_fp16.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

template <class __Use, int __M, int __N, int __K, class __T, class __Layout = void>
struct fragment {
  static_assert(__M == 16 && __N == 16 && __K == 16 &&
                    (__is_same(__T, __half) || __is_same(__T, float)),
                "without NVRTC, wmma has only 16 x 16 x 16 tiles of half, summed as float or half");
  using element_type = __T;
  static constexpr int num_elements = __is_same(__Use, accumulator) ? 8 : 16;
  __align__(4) __T x[num_elements];
};

template <class __Fragment>
LABKIT_DEVICE void fill_fragment(__Fragment& __f, typename __Fragment::element_type __value) {
  for (auto& __element : __f.x) __element = __value;
}

#define LABKIT_TILE(Use, ...) fragment<Use, 16, 16, 16, __VA_ARGS__>
#define LABKIT_LOAD_OPERAND(side, major)                                                 \
  LABKIT_DEVICE void load_matrix_sync(LABKIT_TILE(matrix_##side, __half, major##_major)& __f, \
                                      const __half* __from, unsigned __pitch) {          \
    __hmma_m16n16k16_ld_##side((int*)__f.x, (const int*)__from, __pitch,                 \
                               __is_same(major##_major, col_major));                     \
  }
LABKIT_LOAD_OPERAND(a, row) LABKIT_LOAD_OPERAND(a, col)
LABKIT_LOAD_OPERAND(b, row) LABKIT_LOAD_OPERAND(b, col)

// clang's built-ins take the layout only as a constant.
#define LABKIT_SUMS(T, Word, type)                                                                \
  LABKIT_DEVICE void load_matrix_sync(LABKIT_TILE(accumulator, T)& __f, const T* __from,          \
                                      unsigned __pitch, layout_t __layout) {                      \
    if (__layout) __hmma_m16n16k16_ld_c_##type((Word*)__f.x, (const Word*)__from, __pitch, 1);    \
    else __hmma_m16n16k16_ld_c_##type((Word*)__f.x, (const Word*)__from, __pitch, 0);             \
  }                                                                                               \
  LABKIT_DEVICE void store_matrix_sync(T* __to, const LABKIT_TILE(accumulator, T)& __f,           \
                                       unsigned __pitch, layout_t __layout) {                     \
    if (__layout) __hmma_m16n16k16_st_c_##type((Word*)__to, (Word*)__f.x, __pitch, 1);            \
    else __hmma_m16n16k16_st_c_##type((Word*)__to, (Word*)__f.x, __pitch, 0);                     \
  }                                                                                               \
  template <class __LayoutA, class __LayoutB>                                                     \
  LABKIT_DEVICE void mma_sync(LABKIT_TILE(accumulator, T)& __d,                                   \
                              const LABKIT_TILE(matrix_a, __half, __LayoutA)& __a,                \
                              const LABKIT_TILE(matrix_b, __half, __LayoutB)& __b,                \
                              const LABKIT_TILE(accumulator, T)& __c) {                           \
    constexpr int __both = 2 * __is_same(__LayoutA, col_major) + __is_same(__LayoutB, col_major); \
    __hmma_m16n16k16_mma_##type##type((Word*)__d.x, (const int*)__a.x, (const int*)__b.x,         \
                                      (const Word*)__c.x, __both, 0);                             \
  }
LABKIT_SUMS(float, float, f32)
LABKIT_SUMS(__half, int, f16)

}  // namespace nvcuda::wmma
