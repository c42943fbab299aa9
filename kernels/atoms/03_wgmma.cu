// One wgmma of 64 x 64 x 32 FP8 values, with the same arguments as 01_mma.cu.
// Four warps hold A and C in registers. B lies in shared memory, so each thread is given it all.
#include "common/types.cuh"

constexpr int THREADS = 128;
constexpr int N = 64, K = 32;
constexpr int A_WORDS = 4, C_WORDS = 32;

// The hardware reads B in blocks of 8 rows by 16 bytes.
constexpr int NEXT_BLOCK_IN_K = 128, NEXT_BLOCK_IN_N = 256;

#define EIGHT_SUMS(first)                                                               \
  "+r"(c[first]), "+r"(c[first + 1]), "+r"(c[first + 2]), "+r"(c[first + 3]),           \
      "+r"(c[first + 4]), "+r"(c[first + 5]), "+r"(c[first + 6]), "+r"(c[first + 7])

extern "C" __global__ void run_wgmma(const uint32_t* a_words, const uint8_t* b_values,
                                     uint32_t* c_words) {
  __shared__ alignas(128) uint8_t b[N * K];
  for (int value = threadIdx.x; value < N * K; value += THREADS) {
    const int n = value % N, k = value / N;
    const int block = n / 8 * NEXT_BLOCK_IN_N + k / 16 * NEXT_BLOCK_IN_K;
    b[block + n % 8 * 16 + k % 16] = b_values[threadIdx.x * N * K + value];
  }
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();  // all of B is written, and visible to the tensor cores, before they read it

  const uint64_t descriptor = shared_address(b) % (1 << 18) / 16 |
                              uint64_t{NEXT_BLOCK_IN_K / 16} << 16 |
                              uint64_t{NEXT_BLOCK_IN_N / 16} << 32;
  const uint32_t* a = a_words + threadIdx.x * A_WORDS;
  uint32_t c[C_WORDS] = {};
  asm volatile(
      "wgmma.fence.sync.aligned;\n"
      "wgmma.mma_async.sync.aligned.m64n64k32.f32.e4m3.e4m3 "
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
      "{%32, %33, %34, %35}, %36, 1, 1, 1;\n"
      "wgmma.commit_group.sync.aligned;\n"
      "wgmma.wait_group.sync.aligned 0;"
      : EIGHT_SUMS(0), EIGHT_SUMS(8), EIGHT_SUMS(16), EIGHT_SUMS(24)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor)
      : "memory");

  for (int word = 0; word < C_WORDS; ++word) c_words[threadIdx.x * C_WORDS + word] = c[word];
}
