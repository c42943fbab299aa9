// Quantise, first pass: the largest magnitude in each block, as the bits of a float32.
// It takes any shape and any input type. Threads combine their maxima with an integer atomicMax.
#include "blocks.cuh"
#include "scale_rule.cuh"

__device__ inline void raise_maximum(uint32_t* maxima, int64_t block, uint32_t bits) {
  // With few, large blocks the atomics would queue up, and most of them would change nothing.
  constexpr bool BLOCKS_ARE_LARGE = BLOCK_ROWS == 0;
  if (!BLOCKS_ARE_LARGE || bits > maxima[block]) atomicMax(maxima + block, bits);
}

// `maxima` starts as zeros.
extern "C" __global__ void __launch_bounds__(THREADS)
block_maxima(const VALUE* __restrict__ values, int64_t count, int64_t columns, uint32_t* maxima) {
  Quad<VALUE> loaded[QUADS_PER_THREAD];
#pragma unroll
  for (int turn = 0; turn < QUADS_PER_THREAD; ++turn) {
    loaded[turn] = load_quad(values, count, own_quad(turn));
  }

#pragma unroll
  for (int turn = 0; turn < QUADS_PER_THREAD; ++turn) {
    // Threads past the end bring zeros to the last quad's block.
    const int64_t quad = min(own_quad(turn), (count - 1) / 4);
    const Quad<int64_t> blocks = blocks_of_quad(quad, count, columns);
    const int64_t block = blocks.values[0];
    uint32_t largest = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t bits = magnitude_bits(as_real(loaded[turn].values[i]));
      if (blocks.values[i] == block) largest = max(largest, bits);
      else raise_maximum(maxima, blocks.values[i], bits);
    }

    // Neighbouring lanes of one block pool their maxima in the first of them. A warp's blocks are
    // close together, so their low 32 bits tell them apart.
    const uint32_t key = block;
#pragma unroll
    for (int distance = 1; distance < WARP_SIZE; distance *= 2) {
      const uint32_t other = __shfl_down_sync(ALL_LANES, largest, distance);
      if (__shfl_down_sync(ALL_LANES, key, distance) == key) largest = max(largest, other);
    }
    const bool starts_block = __shfl_up_sync(ALL_LANES, key, 1) != key;
    if (starts_block || threadIdx.x % WARP_SIZE == 0) raise_maximum(maxima, block, largest);
  }
}
