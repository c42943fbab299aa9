// One instruction in a loop, on random data and with no loads from global memory: the most that a
// GEMM built on it could reach. -DINSTRUCTION chooses it.
#include "common/hopper_ptx.cuh"
#include "common/mma.cuh"
#include "common/wgmma.cuh"

enum Instruction { POPCOUNT, MMA_XOR, MMA_AND, WGMMA_AND, FMA, MMA_FP8, WGMMA_FP8 };

constexpr int THREADS = 256;
constexpr int CHAINS = 8;  // independent sums, so that no instruction waits for the one before
constexpr uint32_t SMALL_FP8 = 0x3f3f3f3f;  // keeps four E4M3 codes from 0 to 2, so none is NaN

__device__ void multiply_add(float (&sums)[4], const uint32_t (&a)[4], uint32_t b) {
  for (int i = 0; i < 4; ++i) sums[i] = fmaf(__uint_as_float(a[i]), __uint_as_float(b), sums[i]);
}

// CHAINS instructions a warp in each round, or four times as many multiply-adds.
template <typename Sum>
__device__ int loop_in_registers(const uint32_t* data, int rounds) {
  uint32_t a[CHAINS][4], b[2];
  Sum sums[CHAINS][4] = {};
  for (int i = 0; i < CHAINS * 4; ++i) a[i / 4][i % 4] = data[i * THREADS + threadIdx.x];
  for (int i = 0; i < 2; ++i) b[i] = data[(CHAINS * 4 + i) * THREADS + threadIdx.x];

  for (int round = 0; round < rounds; ++round) {
    // B must change, or the compiler would move work out of the loop.
    if constexpr (INSTRUCTION == MMA_FP8) {
      b[0] = (b[0] + b[1]) & SMALL_FP8;
      b[1] = (b[0] + b[1]) & SMALL_FP8;
    } else if constexpr (INSTRUCTION != FMA) {
      b[0] += b[1];
    }
#pragma unroll
    for (int chain = 0; chain < CHAINS; ++chain) {
      if constexpr (INSTRUCTION == POPCOUNT) sums[chain][0] += __popc(a[chain][0] ^ b[0]);
      if constexpr (INSTRUCTION == MMA_XOR) mma_xor_popc(sums[chain], a[chain], b);
      if constexpr (INSTRUCTION == MMA_AND) mma_and_popc(sums[chain], a[chain], b);
      if constexpr (INSTRUCTION == MMA_FP8) mma_fp8(sums[chain], a[chain], b);
      if constexpr (INSTRUCTION == FMA) multiply_add(sums[chain], a[chain], b[0]);
    }
  }
  Sum total = 0;
  for (int i = 0; i < CHAINS * 4; ++i) total += sums[i / 4][i % 4];
  return total;
}

// Four m64n256 instructions a warpgroup in each round.
template <typename Sum>
__device__ int loop_in_shared_memory(const uint32_t* data, int rounds) {
  constexpr int ROW_WORDS = 32;
  __shared__ __align__(1024) uint32_t rows[WGMMA_M + 256][ROW_WORDS];
  for (int i = threadIdx.x; i < (WGMMA_M + 256) * ROW_WORDS; i += THREADS) {
    rows[i / ROW_WORDS][i % ROW_WORDS] = data[i];
  }
  publish_shared_writes();
  __syncthreads();  // the operands are whole

  const uint64_t a = describe_tile(rows[0]);
  const uint64_t b = describe_tile(rows[WGMMA_M]);
  Sum sums[128];
  for (int round = 0; round < rounds; ++round) {
    open_wgmma_batch();
#pragma unroll
    for (int slice = 0; slice < 4; ++slice) {
      wgmma(sums, a + 2 * slice, b + 2 * slice, round > 0 || slice > 0);
    }
    close_wgmma_batch();
    wait_for_wgmma_batches<1>();
  }
  wait_for_wgmma_batches<0>();
  pin(sums);
  return sums[0];
}

extern "C" __global__ __launch_bounds__(THREADS) void instruction_loop(const uint32_t* data,
                                                                       int rounds, int* results) {
  int& result = results[blockIdx.x * THREADS + threadIdx.x];
  if constexpr (INSTRUCTION == WGMMA_AND) {
    result = loop_in_shared_memory<int>(data, rounds);
  } else if constexpr (INSTRUCTION == WGMMA_FP8) {
    result = loop_in_shared_memory<float>(data, rounds);
  } else if constexpr (INSTRUCTION == FMA || INSTRUCTION == MMA_FP8) {
    result = loop_in_registers<float>(data, rounds);
  } else {
    result = loop_in_registers<int>(data, rounds);
  }
}
