// wgmma(sums, a, b): sums += a * b over 16 columns of K, with A in registers as mma.sync has it.
// wgmma_anew(sums, a, b) leaves the old sums out.
//
// The instruction reads those registers while it runs, so they must not change until it has been
// waited for.
#pragma once
#include "common/wgmma.cuh"
#include "gemm_weights/pairs.cuh"

__device__ inline uint64_t side_by_side(Pair low, Pair high) {
  uint64_t both;
  asm("mov.b64 %0, {%1, %2};" : "=l"(both) : "r"(low), "r"(high));
  return both;
}

// The lists of sums in wgmma_widths.cuh leave room for three other operands, so A's four registers
// travel as two. That costs no instruction. The last options keep both signs, and B's order.
#define DEFINE_WGMMA_FROM_REGISTERS(name, add, n)                                            \
  __device__ inline void name(float (&sums)[n / 2], const Pair (&a)[4], uint64_t b) {        \
    uint64_t left = side_by_side(a[0], a[1]);                                                \
    uint64_t right = side_by_side(a[2], a[3]);                                               \
    asm volatile("{ .reg .b32 a<4>; mov.b64 {a0, a1}, %0; mov.b64 {a2, a3}, %1;\n"           \
                 "  wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." REAL_TYPE "." REAL_TYPE \
                 " {%3" SUMS_##n(NAME_SUM) "}, {a0, a1, a2, a3}, %2, " #add ", 1, 1, 0; }"   \
                 : "+l"(left), "+l"(right), "+l"(b) BIND_FLOAT(3) SUMS_##n(BIND_FLOAT));     \
  }

// A macro's argument must be expanded before it can be pasted into a name.
#define DEFINE_BOTH_WGMMAS(n) \
  DEFINE_WGMMA_FROM_REGISTERS(wgmma, 1, n) DEFINE_WGMMA_FROM_REGISTERS(wgmma_anew, 0, n)
DEFINE_BOTH_WGMMAS(TILE_N)

// Keeps the instructions that make A from sinking in among the wgmmas, which would wait for them.
template <int Slices>
__device__ void pin_operands(Pair (&a)[Slices][4]) {
#pragma unroll
  for (int i = 0; i < 4 * Slices; ++i) asm volatile("" : "+r"(a[i / 4][i % 4])::"memory");
}
