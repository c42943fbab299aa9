// One ldmatrix on rows that the host has filled and chosen. Each thread reports its registers.
//
// -DINSTRUCTION is the PTX instruction, in quotes. MATRICES is the number after its "x".
#include "common/types.cuh"

constexpr int ROW_BYTES = 16;

extern "C" __global__ void run_ldmatrix(const uint4* rows, const int* row_of_thread,
                                        uint32_t* words) {
  __shared__ uint4 tile[8 * MATRICES];
  static_assert(sizeof(tile[0]) == ROW_BYTES, "ldmatrix reads rows of 16 bytes");
  if (threadIdx.x < 8 * MATRICES) tile[threadIdx.x] = rows[threadIdx.x];
  __syncthreads();  // every row is written before any is loaded

  const uint32_t row = shared_address(&tile[row_of_thread[threadIdx.x]]);
  uint32_t held[MATRICES];
#if MATRICES == 1
  asm volatile(INSTRUCTION " {%0}, [%1];" : "=r"(held[0]) : "r"(row) : "memory");
#elif MATRICES == 2
  asm volatile(INSTRUCTION " {%0, %1}, [%2];"
               : "=r"(held[0]), "=r"(held[1])
               : "r"(row)
               : "memory");
#else
  asm volatile(INSTRUCTION " {%0, %1, %2, %3}, [%4];"
               : "=r"(held[0]), "=r"(held[1]), "=r"(held[2]), "=r"(held[3])
               : "r"(row)
               : "memory");
#endif

  for (int word = 0; word < MATRICES; ++word) words[threadIdx.x * MATRICES + word] = held[word];
}
