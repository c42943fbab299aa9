// Keeps the start of B in the L2 cache for the length of one GEMM.
//
// Every band of C reads all of B again, and the flood of results washes it out in between. A read
// among those writes costs far more than its bytes. By default an H100 sets aside about 9 MB of its
// cache for lines that are marked to go last.
#pragma once
#include "common/pipeline/scheduler.cuh"

constexpr int KEPT_CHUNKS = (8 << 20) / CHUNK_BYTES;

__device__ inline bool b_is_read_again(int m) { return m > BAND_ROWS; }

__device__ inline int chunks_to_keep(const Operand& b, int m) {
  return b_is_read_again(m) ? min(int64_t{b.rows} * b.chunks_per_row, int64_t{KEPT_CHUNKS}) : 0;
}

__device__ inline bool keeps_row(int row_of_b, int chunks_per_row, int m) {
  return b_is_read_again(m) && row_of_b < KEPT_CHUNKS / chunks_per_row;
}

// Nothing is written during the first tile, so if all of B can stay, that is the time to fetch it.
// One warp of each block calls this.
__device__ inline void prefetch_and_keep(const Operand& b, int kept) {
  constexpr int PIECE_CHUNKS = 2048 / CHUNK_BYTES;
  if (kept < int64_t{b.rows} * b.chunks_per_row) return;
  const int thread = blockIdx.x * WARP_SIZE + lane_id();
  for (int chunk = thread * PIECE_CHUNKS; chunk + PIECE_CHUNKS <= kept;
       chunk += gridDim.x * WARP_SIZE * PIECE_CHUNKS) {
    asm volatile("{ .reg .b64 policy;\n"
                 "  createpolicy.fractional.L2::evict_last.b64 policy, 1.0;\n"
                 "  cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, policy; }"
                 :
                 : "l"(b.chunks + chunk), "n"(PIECE_CHUNKS * CHUNK_BYTES));
  }
}

__device__ inline uint4 load_and_keep(const uint4* chunk) {
  uint4 bits;
  asm("{ .reg .b64 policy;\n"
      "  createpolicy.fractional.L2::evict_last.b64 policy, 1.0;\n"
      "  ld.global.cg.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], policy; }"
      : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
      : "l"(chunk));
  return bits;
}

__device__ inline void store_and_keep_if(bool keep, uint32_t* target, uint32_t word) {
  uint64_t last, normal;
  asm("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(last));
  asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(normal));
  asm volatile("st.global.L2::cache_hint.u32 [%0], %1, %2;"
               :
               : "l"(target), "r"(word), "l"(keep ? last : normal));
}

// The marks would outlast the kernel, and take cache from the next. All consumers of `blocks`
// blocks call this together.
__device__ inline void stop_keeping(const uint4* chunks, int kept, int blocks) {
  constexpr int CONSUMER_THREADS = CONSUMER_WARPS * WARP_SIZE;
  constexpr int LINE_CHUNKS = 128 / CHUNK_BYTES;
  const int to_first_line = -(reinterpret_cast<uint64_t>(chunks) / CHUNK_BYTES) % LINE_CHUNKS;
  const int thread = blockIdx.x % blocks * CONSUMER_THREADS + threadIdx.x;
  for (int chunk = to_first_line + thread * LINE_CHUNKS; chunk + LINE_CHUNKS <= kept;
       chunk += blocks * CONSUMER_THREADS * LINE_CHUNKS) {
    asm volatile("applypriority.global.L2::evict_normal [%0], 128;" ::"l"(chunks + chunk));
  }
}
