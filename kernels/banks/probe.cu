// Measures what a shared-memory request costs. The addresses and the instruction are data,
// so one compiled kernel measures every pattern.
//
// All the warps of one block issue the same request over and over. The banks are then the only
// bottleneck, and elapsed cycles over requests issued is the cost of one.

#include "common/types.cuh"

constexpr int IN_FLIGHT = 8;  // requests that a warp issues before it waits for the first

// Keep in step with INSTRUCTIONS in labkit/ops/bank_probe.py.
enum Instruction {
  LOAD_1, LOAD_2, LOAD_4, LOAD_8, LOAD_16,
  STORE_1, STORE_2, STORE_4, STORE_8, STORE_16,
  LDMATRIX_X1, LDMATRIX_X1_TRANS, LDMATRIX_X2, LDMATRIX_X2_TRANS, LDMATRIX_X4, LDMATRIX_X4_TRANS,
  STMATRIX_X1, STMATRIX_X1_TRANS, STMATRIX_X2, STMATRIX_X2_TRANS, STMATRIX_X4, STMATRIX_X4_TRANS,
};

// In PTX, because a compiler would narrow, merge or drop C++ accesses whose values nobody needs.
// %0 to %3 are the data and %4 is the address.
#define READ(ptx) asm volatile(ptx : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(address) : "memory")
#define WRITE(ptx) asm volatile(ptx : : "r"(x), "r"(y), "r"(z), "r"(w), "r"(address) : "memory")

template <Instruction instruction>
__device__ uint32_t issue(uint32_t address) {
  uint32_t x = 0, y = 1, z = 2, w = 3;
  switch (instruction) {
    case LOAD_1: READ("ld.volatile.shared.u8 %0, [%4];"); break;
    case LOAD_2: READ("ld.volatile.shared.u16 %0, [%4];"); break;
    case LOAD_4: READ("ld.volatile.shared.u32 %0, [%4];"); break;
    case LOAD_8: READ("ld.volatile.shared.v2.u32 {%0,%1}, [%4];"); break;
    case LOAD_16: READ("ld.volatile.shared.v4.u32 {%0,%1,%2,%3}, [%4];"); break;

    case STORE_1: WRITE("st.volatile.shared.u8 [%4], %0;"); break;
    case STORE_2: WRITE("st.volatile.shared.u16 [%4], %0;"); break;
    case STORE_4: WRITE("st.volatile.shared.u32 [%4], %0;"); break;
    case STORE_8: WRITE("st.volatile.shared.v2.u32 [%4], {%0,%1};"); break;
    case STORE_16: WRITE("st.volatile.shared.v4.u32 [%4], {%0,%1,%2,%3};"); break;

#define LDMATRIX(shape, data) READ("ldmatrix.sync.aligned.m8n8" shape ".shared.b16 " data ", [%4];")
    case LDMATRIX_X1: LDMATRIX(".x1", "{%0}"); break;
    case LDMATRIX_X2: LDMATRIX(".x2", "{%0,%1}"); break;
    case LDMATRIX_X4: LDMATRIX(".x4", "{%0,%1,%2,%3}"); break;
    case LDMATRIX_X1_TRANS: LDMATRIX(".x1.trans", "{%0}"); break;
    case LDMATRIX_X2_TRANS: LDMATRIX(".x2.trans", "{%0,%1}"); break;
    case LDMATRIX_X4_TRANS: LDMATRIX(".x4.trans", "{%0,%1,%2,%3}"); break;

#if __CUDA_ARCH__ >= 900
#define STMATRIX(shape, data) \
  WRITE("stmatrix.sync.aligned.m8n8" shape ".shared.b16 [%4], " data ";")
    case STMATRIX_X1: STMATRIX(".x1", "{%0}"); break;
    case STMATRIX_X2: STMATRIX(".x2", "{%0,%1}"); break;
    case STMATRIX_X4: STMATRIX(".x4", "{%0,%1,%2,%3}"); break;
    case STMATRIX_X1_TRANS: STMATRIX(".x1.trans", "{%0}"); break;
    case STMATRIX_X2_TRANS: STMATRIX(".x2.trans", "{%0,%1}"); break;
    case STMATRIX_X4_TRANS: STMATRIX(".x4.trans", "{%0,%1,%2,%3}"); break;
#endif
    default: __trap();
  }
  return x;
}

// Issues the request `repeats` times. `wanted` picks the loop once, outside it.
template <int instruction = LOAD_1>
__device__ uint32_t repeat(int wanted, uint32_t address, int repeats, uint32_t zero) {
  if (wanted != instruction) {
    if constexpr (instruction < STMATRIX_X4_TRANS) {
      return repeat<instruction + 1>(wanted, address, repeats, zero);
    }
    __trap();
  }

  uint32_t checksum = 0;
#pragma unroll 1
  for (int done = 0; done < repeats; done += IN_FLIGHT) {
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; ++i) {
      checksum ^= issue<Instruction(instruction)>(address);
      // The matrix instructions have no volatile form. The compiler cannot know that `zero`
      // is 0, so it cannot tell that they repeat.
      address += zero;
    }
  }
  return checksum;
}

// addresses: (requests, 32) byte offsets into shared memory, -1 for an inactive lane.
// cycles: (requests,) the time that the whole block took. checksums: (threads,) keeps loads alive.
extern "C" __global__ void bank_probe(const int* addresses, const int* instructions, int requests,
                                      int repeats, uint32_t zero, int64_t* cycles,
                                      uint32_t* checksums) {
  extern __shared__ __align__(128) uint8_t memory[];
  const uint32_t base = shared_address(memory);
  uint32_t checksum = 0;

  for (int request = 0; request < requests; ++request) {
    const int address = addresses[request * WARP_SIZE + threadIdx.x % WARP_SIZE];
    const int instruction = instructions[request];

    // A short first pass waits for global memory and the instruction cache; the second one counts.
#pragma unroll 1
    for (int pass = 0; pass < 2; ++pass) {
      const int count = pass == 0 ? IN_FLIGHT : repeats;
      __syncthreads();  // every warp starts together
      const int64_t start = clock64();
      if (address >= 0) checksum ^= repeat(instruction, base + address, count, zero);
      __syncthreads();  // the clock stops when the last warp has finished
      if (threadIdx.x == 0) cycles[request] = clock64() - start;
    }
  }
  checksums[threadIdx.x] = checksum;
}
