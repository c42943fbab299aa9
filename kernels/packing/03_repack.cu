// Repack: any layout in, dense bits out, never unpacked.
// The source is a set of runs of neighbouring bits. Each thread fills one 32-bit word of the output
// from as many runs as that takes: one or two for a slice of rows, 32 for a column of single bits.
#include "common/packed.cuh"

constexpr int THREADS = 256;
constexpr int MAX_LEAVES = 64;  // a leaf has two or more runs, and there are fewer than 2^64

struct Leaf {
  int64_t size;
  int64_t stride_bits;
};

// A layout from the number of a run to its first bit. The fastest leaf comes first.
struct RunLayout {
  Leaf leaves[MAX_LEAVES];
};

__device__ inline int64_t start_of_run(const RunLayout& layout, int leaf_count, int64_t run) {
  int64_t bit = 0;
#pragma unroll 1
  for (int i = 0; i + 1 < leaf_count; ++i) {
    bit += run % layout.leaves[i].size * layout.leaves[i].stride_bits;
    run /= layout.leaves[i].size;
  }
  return bit + run * layout.leaves[leaf_count - 1].stride_bits;
}

extern "C" __global__ void __launch_bounds__(THREADS)
repack_runs(const uint8_t* __restrict__ storage, int64_t storage_bytes, int64_t first_bit,
            int64_t run_bits, const __grid_constant__ RunLayout layout, int leaf_count,
            uint8_t* __restrict__ dense, int64_t total_bits) {
  const int64_t index = static_cast<int64_t>(blockIdx.x) * THREADS + threadIdx.x;
  if (32 * index >= total_bits) return;
  const int wanted = min(total_bits - 32 * index, int64_t{32});

  int64_t run = 32 * index / run_bits;
  int64_t skipped = 32 * index % run_bits;  // bits of the first run that earlier words took
  uint32_t word = 0;
  for (int filled = 0; filled < wanted; ++run) {
    const int taken = min(run_bits - skipped, int64_t{32} - filled);
    const int64_t bit = first_bit + start_of_run(layout, leaf_count, run) + skipped;
    word |= (load_32_bits(storage, storage_bytes, bit) & low_bits(taken)) << filled;
    filled += taken;
    skipped = 0;
  }
  store_32_bits(dense, total_bits, index, word);
}
