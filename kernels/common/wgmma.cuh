// wgmma: four warps multiply 64 rows of A by N rows of B over 32 bytes of K, straight from shared
// memory, while their threads go on with other work.
//
// Warp w holds rows 16w to 16w + 15 of the result, as N / 8 accumulators of mma.sync side by side:
// sums[4 * j + i] is c[i] (see mma.cuh) of the j-th group of 8 columns.
#pragma once
#include "common/types.cuh"

constexpr int WARPGROUP_SIZE = 4 * WARP_SIZE;
constexpr int WGMMA_M = 64;

// Tells wgmma where a tile is, and that it has rows of 128 bytes in TMA's 128-byte swizzle.
__device__ inline uint64_t describe_tile(const void* tile) {
  constexpr uint64_t UNUSED_STRIDE = uint64_t{1} << 16;
  constexpr uint64_t STRIDE_OF_8_ROWS = uint64_t{8 * 128 / 16} << 32;
  constexpr uint64_t SWIZZLE_128_BYTES = uint64_t{1} << 62;
  // In a cluster the upper bits of an address name the block; a descriptor has no room for them.
  const uint32_t address_in_16_bytes = (shared_address(tile) & 0x3ffff) / 16;
  return address_in_16_bytes | UNUSED_STRIDE | STRIDE_OF_8_ROWS | SWIZZLE_128_BYTES;
}

// wgmmas are issued in batches: open one, issue, close it, and later wait for it.
__device__ inline void open_wgmma_batch() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void close_wgmma_batch() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int Pending>
__device__ inline void wait_for_wgmma_batches() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// The compiler does not know that a wait changes the sums. This keeps their uses below it.
__device__ inline void pin(int& sum) { asm volatile("" : "+r"(sum)::"memory"); }
__device__ inline void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }

template <typename Sum, int Count>
__device__ inline void pin(Sum (&sums)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    pin(sums[i]);
  }
}

// ---- Inline PTX must name each of up to 128 registers. The macros below only spell that out.

#define SUMS_0_TO_31 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define SUMS_32_TO_63 \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define SUMS_64_TO_127 \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, " \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

#define BIND_4(as, i) as(sums[i]), as(sums[i + 1]), as(sums[i + 2]), as(sums[i + 3])
#define BIND_16(as, i) BIND_4(as, i), BIND_4(as, i + 4), BIND_4(as, i + 8), BIND_4(as, i + 12)
#define BIND_32(as, i) BIND_16(as, i), BIND_16(as, i + 16)
#define BIND_64(as, i) BIND_32(as, i), BIND_32(as, i + 32)
#define BIND_128(as, i) BIND_64(as, i), BIND_64(as, i + 64)

// Defines wgmma(sums, a, b, add): sums = a * b, plus their old values if `add` is set.
#define DEFINE_WGMMA(Sum, as, count, instruction, sum_names, a_and_b, add_name, options)  \
  __device__ inline void wgmma(Sum (&sums)[count], uint64_t a, uint64_t b, bool add) {    \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, " add_name ", 0;\n"                  \
                 "  wgmma.mma_async.sync.aligned." instruction                            \
                 " {" sum_names "}, " a_and_b ", add" options "; }"                       \
                 : BIND_##count(as, 0)                                                    \
                 : "l"(a), "l"(b), "r"(int{add}));                                        \
  }

// One overload each for N = 64, 128 and 256.
#define DEFINE_WGMMAS(Sum, as, types, options)                                                   \
  DEFINE_WGMMA(Sum, as, 32, "m64n64" types, SUMS_0_TO_31, "%32, %33", "%34", options)            \
  DEFINE_WGMMA(Sum, as, 64, "m64n128" types, SUMS_0_TO_31 ", " SUMS_32_TO_63, "%64, %65", "%66", \
               options)                                                                          \
  DEFINE_WGMMA(Sum, as, 128, "m64n256" types, SUMS_0_TO_31 ", " SUMS_32_TO_63 ", " SUMS_64_TO_127, \
               "%128, %129", "%130", options)

// Integer sums count popcount(a AND b). There is no XOR form.
DEFINE_WGMMAS(int, "+r", "k256.s32.b1.b1.and.popc", "")

// Float sums multiply FP8 values. The two options leave the signs of A and B as they are.
#if defined(A_FORMAT) && defined(B_FORMAT)
DEFINE_WGMMAS(float, "+f", "k32.f32." AS_TEXT(A_FORMAT) "." AS_TEXT(B_FORMAT), ", 1, 1")
#endif
