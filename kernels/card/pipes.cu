// One instruction over and over, for the time model. -DOP chooses it.
// Many warps with several CHAINS each show how often its pipe takes one. One warp with one chain,
// in which each instruction needs the result of the last, shows how long that result takes.
// With FILLERS additions after each, the time beyond theirs shows how many issue slots it takes.
#include "common/types.cuh"

enum Op {
  CYCLE, FP32, INTEGER, MULTIPLY, WIDE_MULTIPLY, FP16, FP64, SPECIAL, DOUBLE_CONVERSION, SHUFFLE,
  REDUCTION, MATCH, BARRIER, SHARED_LOAD, SHARED_FLOAT_ADD, CONSTANT_LOAD, HMMA, IMMA, BMMA, DMMA,
  QMMA
};

constexpr bool IS_ON_SHARED = OP == SHARED_LOAD || OP == SHARED_FLOAT_ADD;

#define FOUR(n) n, n + 1, n + 2, n + 3
__constant__ uint32_t OWN_INDICES[WARP_SIZE] = {FOUR(0),  FOUR(4),  FOUR(8),  FOUR(12),
                                                FOUR(16), FOUR(20), FOUR(24), FOUR(28)};

struct Chain {
  uint32_t word;
  double wide[2];
  uint32_t sums[4];
};

// The assembly is volatile, so that the compiler keeps every instruction.
#define ON_WORD(text) asm volatile(text : "+r"(chain.word) : "r"(y), "r"(z))
#define PRODUCT(form, a, b)                                                                  \
  asm volatile("mma.sync.aligned." form " {%0, %1, %2, %3}, " a ", " b ", {%0, %1, %2, %3};" \
               : "+r"(chain.sums[0]), "+r"(chain.sums[1]), "+r"(chain.sums[2]),              \
                 "+r"(chain.sums[3])                                                         \
               : "r"(y), "r"(z))
#define FULL_PRODUCT(form) PRODUCT(form, "{%4, %5, %4, %5}", "{%4, %5}")

__device__ inline void step(Chain& chain, uint32_t y, uint32_t z) {
  const double factor = y;
  if constexpr (OP == FP32) ON_WORD("fma.rn.f32 %0, %0, %1, %2;");
  if constexpr (OP == INTEGER) ON_WORD("shf.l.wrap.b32 %0, %0, %1, %2;");
  if constexpr (OP == MULTIPLY) ON_WORD("mad.lo.u32 %0, %0, %0, %1;");
  if constexpr (OP == WIDE_MULTIPLY) ON_WORD("mul.hi.u32 %0, %0, %1;");
  if constexpr (OP == FP16) ON_WORD("fma.rn.f16x2 %0, %0, %1, %2;");
  if constexpr (OP == FP64) chain.wide[0] = fma(chain.wide[0], factor, factor);
  if constexpr (OP == SPECIAL) ON_WORD("ex2.approx.ftz.f32 %0, %0;");
  if constexpr (OP == DOUBLE_CONVERSION) {
    ON_WORD("{.reg .f64 d; .reg .b32 low; cvt.f64.f32 d, %0; mov.b64 {low, %0}, d;}");
  }
  if constexpr (OP == SHUFFLE) ON_WORD("shfl.sync.bfly.b32 %0, %0, 1, 31, -1;");
  if constexpr (OP == REDUCTION) ON_WORD("redux.sync.add.u32 %0, %0, -1;");
  if constexpr (OP == MATCH) ON_WORD("match.any.sync.b32 %0, %0, -1;");
  if constexpr (OP == BARRIER) __syncthreads();
  if constexpr (OP == SHARED_LOAD) ON_WORD("ld.volatile.shared.u32 %0, [%0];");
  if constexpr (OP == SHARED_FLOAT_ADD) ON_WORD("red.shared.add.f32 [%0], %1;");
  if constexpr (OP == CONSTANT_LOAD) chain.word = OWN_INDICES[chain.word % WARP_SIZE];
#if __CUDA_ARCH__ < 800
  if constexpr (OP == HMMA) PRODUCT("m16n8k8.row.col.f32.f16.f16.f32", "{%4, %5}", "{%4}");
#define EIGHT_ROWS(form)                                                      \
  asm volatile("mma.sync.aligned." form " {%0, %1}, {%2}, {%3}, {%0, %1};" \
               : "+r"(chain.sums[0]), "+r"(chain.sums[1])                     \
               : "r"(y), "r"(z))
  if constexpr (OP == IMMA) EIGHT_ROWS("m8n8k16.row.col.s32.s8.s8.s32");
  if constexpr (OP == BMMA) EIGHT_ROWS("m8n8k128.row.col.s32.b1.b1.s32.xor.popc");
#else
  if constexpr (OP == HMMA) FULL_PRODUCT("m16n8k16.row.col.f32.f16.f16.f32");
  if constexpr (OP == IMMA) FULL_PRODUCT("m16n8k32.row.col.s32.s8.s8.s32");
  if constexpr (OP == BMMA) FULL_PRODUCT("m16n8k256.row.col.s32.b1.b1.s32.and.popc");
  if constexpr (OP == QMMA) FULL_PRODUCT("m16n8k32.row.col.f32.e4m3.e4m3.f32");
  if constexpr (OP == DMMA) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%2}, {%0, %1};"
                 : "+d"(chain.wide[0]), "+d"(chain.wide[1])
                 : "d"(factor));
  }
#endif
}

// Each round has REPEATS instructions. `y` and `z` are arguments so that the compiler cannot fold
// them. On shared memory `y` must be 0, and `z` is the words between two lanes.
template <int Chains>
__device__ uint32_t run_chains(uint32_t address, int rounds, uint32_t y, uint32_t z) {
  Chain chains[Chains];
  for (int i = 0; i < Chains; ++i) {
    const uint32_t start = y * i + (IS_ON_SHARED ? address : threadIdx.x);
    chains[i] = {start, {double(start), 0}, {start, 0, 0, 0}};
  }
  float fillers[8];
  for (int i = 0; i < 8; ++i) fillers[i] = threadIdx.x + i;
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < REPEATS; ++i) {
      step(chains[i % Chains], y, z);
      for (int n = 0; n < FILLERS; ++n) asm volatile("add.f32 %0, %0, 1.0;" : "+f"(fillers[n % 8]));
    }
  }
  uint32_t total = 0;
  for (int i = 0; i < 8 && FILLERS; ++i) total += __float_as_uint(fillers[i]);
  for (const Chain& chain : chains) {
    total += chain.word + __double2hiint(chain.wide[0]) + chain.sums[0];
  }
  return total;
}

extern "C" __global__ __launch_bounds__(1024) void card_pipes(int chains, int rounds, uint32_t y,
                                                              uint32_t z, uint32_t* results) {
  if constexpr (OP == CYCLE) {
    const int64_t end = clock64() + int64_t(rounds) * REPEATS;
    while (clock64() < end) {
    }
    return;
  }
  __shared__ uint32_t own_addresses[1024];  // so that each load gives the address of the next
  uint32_t& own = own_addresses[IS_ON_SHARED ? threadIdx.x * (z + 1) : 0];
  const uint32_t address = shared_address(&own);
  if constexpr (IS_ON_SHARED) own = address;
  results[blockIdx.x * blockDim.x + threadIdx.x] =
      chains == 1 ? run_chains<1>(address, rounds, y, z) : run_chains<4>(address, rounds, y, z);
}
