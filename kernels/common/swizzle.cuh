// CuTe's Swizzle<BITS, BASE, SHIFT>, the same function as lk.Swizzle(BITS, BASE, SHIFT).
//
//   offset:  ... yyy ... zzz bbb    BASE low bits stay, so runs of 2^BASE elements stay whole.
//                 |       ^         The BITS bits that lie SHIFT places above zzz are XORed into it.
//                 +--XOR--+         With a negative SHIFT, the lower field is XORed into the upper.
#pragma once

template <int BITS, int BASE, int SHIFT>
__device__ constexpr int swizzle(int offset) {
  static_assert(BITS >= 0 && BASE >= 0, "BITS and BASE count bits, so cannot be negative");
  static_assert(SHIFT >= BITS || -SHIFT >= BITS, "the two fields overlap: make |SHIFT| >= BITS");
  constexpr int lower_field = ((1 << BITS) - 1) << BASE;
  if constexpr (SHIFT >= 0) {
    return offset ^ ((offset >> SHIFT) & lower_field);
  } else {
    return offset ^ ((offset & lower_field) << -SHIFT);
  }
}
