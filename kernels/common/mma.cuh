// The warp-level tensor-core instructions of the GEMMs.
//
// Each multiplies 16 rows of A by 8 rows of B over 32 bytes of K: 256 bits, or 32 FP8 values.
// With group = lane / 4 and member = lane % 4, a lane holds:
//
//   a[0]: row group,     word member       b[0]: row group, word member
//   a[1]: row group + 8, word member       b[1]: row group, word member + 4
//   a[2]: row group,     word member + 4
//   a[3]: row group + 8, word member + 4   c[i]: row group + 8 * (i / 2), column 2 * member + i % 2
//
// For m16n8k256, the formula in PTX ISA 9.1 puts a[1] one word further on. The hardware does not.
#pragma once
#include "common/types.cuh"

constexpr int MMA_M = 16;
constexpr int MMA_N = 8;
constexpr int MMA_K_BYTES = 32;

__device__ inline int lane_id() { return threadIdx.x % WARP_SIZE; }
__device__ inline int lane_group() { return lane_id() / 4; }
__device__ inline int lane_member() { return lane_id() % 4; }

// c += popcount(a AND b), from sm_80 on.
__device__ inline void mma_and_popc(int (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// A quarter of mma_xor_popc: 8 rows by 8 rows over 128 bits. It is all that sm_75 has.
__device__ inline void mma_xor_popc_quarter(int& c0, int& c1, uint32_t a, uint32_t b) {
  asm("mma.sync.aligned.m8n8k128.row.col.s32.b1.b1.s32.xor.popc {%0, %1}, {%2}, {%3}, {%0, %1};"
      : "+r"(c0), "+r"(c1)
      : "r"(a), "r"(b));
}

// c += popcount(a XOR b). -DMMA_IN_QUARTERS runs sm_75's route on a newer card.
__device__ inline void mma_xor_popc(int (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
#if __CUDA_ARCH__ < 800 || defined(MMA_IN_QUARTERS)
  mma_xor_popc_quarter(c[0], c[1], a[0], b[0]);
  mma_xor_popc_quarter(c[2], c[3], a[1], b[0]);
  mma_xor_popc_quarter(c[0], c[1], a[2], b[1]);
  mma_xor_popc_quarter(c[2], c[3], a[3], b[1]);
#else
  asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.xor.popc "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#endif
}

// c += a * b, from sm_89 on. A_FORMAT and B_FORMAT are each e4m3 or e5m2.
#if defined(A_FORMAT) && defined(B_FORMAT)
__device__ inline void mma_fp8(float (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  asm("mma.sync.aligned.m16n8k32.row.col.f32." AS_TEXT(A_FORMAT) "." AS_TEXT(B_FORMAT) ".f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
#endif

// Loads four matrices of 8 rows by 16 bytes. Lane l points at row l % 8 of matrix l / 8, and
// receives word `member` of row `group` of each matrix: just what an MMA wants.
__device__ inline void load_matrices(uint32_t& first, uint32_t& second, uint32_t& third,
                                     uint32_t& fourth, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(first), "=r"(second), "=r"(third), "=r"(fourth)
               : "r"(shared_address(row))
               : "memory");
}
