// Operand tiles that arrive by cp.async, several steps ahead, and leave by ldmatrix.
#pragma once
#include "common/async_copy.cuh"
#include "common/gemm_operand.cuh"
#include "common/mma.cuh"

template <int Rows>
struct SwizzledTile {
  uint4 chunks[Rows][STEP_CHUNKS];

  // ldmatrix reads the same chunk of 8 rows. XORing the row into the chunk spreads those over all
  // 32 banks, with no padding. On byte addresses this is Swizzle<3, 4, 3>.
  __device__ static int place(int row, int chunk) { return chunk ^ (row % 8); }

  __device__ void start_load(const Operand& operand, int first_row, int step) {
    const int chunk = threadIdx.x % STEP_CHUNKS;
    const int source_chunk = step * STEP_CHUNKS + chunk;
    constexpr int ROWS_PER_PASS = 256 / STEP_CHUNKS;  // for a block of 256 threads
#pragma unroll
    for (int pass = 0; pass < Rows / ROWS_PER_PASS; ++pass) {
      const int row = pass * ROWS_PER_PASS + threadIdx.x / STEP_CHUNKS;
      const bool inside = operand.contains(first_row + row, source_chunk);
      const uint4* source = inside ? operand.at(first_row + row, source_chunk) : operand.chunks;
      copy_async(&chunks[row][place(row, chunk)], source, inside ? CHUNK_BYTES : 0);
    }
  }

  __device__ void read_a(uint32_t (&a)[4], int first_row, int slice) const {
    const int row = first_row + lane_id() % 16;
    const int chunk = 2 * slice + lane_id() / 16;
    load_matrices(a[0], a[1], a[2], a[3], &chunks[row][place(row, chunk)]);
  }

  // The operands of two MMAs side by side: 16 rows of B.
  __device__ void read_b(uint32_t (&left)[2], uint32_t (&right)[2], int first_row,
                         int slice) const {
    const int row = first_row + lane_id() % 16;
    const int chunk = 2 * slice + lane_id() / 16;
    load_matrices(left[0], right[0], left[1], right[1], &chunks[row][place(row, chunk)]);
  }
};

// Three steps of A and B: one being multiplied, two on their way.
template <int Rows>
struct SwizzledRing {
  static constexpr int STAGES = 3;

  struct Stage {
    SwizzledTile<Rows> a;
    SwizzledTile<Rows> b;
  };
  Stage stages[STAGES];

  __device__ void start_load(const Operand& a, const Operand& b, Tile tile, int step) {
    if (step < a.steps()) {
      stages[step % STAGES].a.start_load(a, tile.row, step);
      stages[step % STAGES].b.start_load(b, tile.col, step);
    }
    close_copy_group();  // even an empty one, so that `wait_for` can count groups
  }

  __device__ void start(const Operand& a, const Operand& b, Tile tile) {
    for (int step = 0; step < STAGES - 1; ++step) {
      start_load(a, b, tile, step);
    }
  }

  // After `start`, call for step 0, 1, 2... in turn.
  __device__ const Stage& wait_for(const Operand& a, const Operand& b, Tile tile, int step) {
    wait_for_copy_groups<STAGES - 2>();
    // Everyone's copies for this step have landed, and everyone has finished reading the previous
    // step, whose stage is refilled next.
    __syncthreads();
    start_load(a, b, tile, step + STAGES - 1);
    return stages[step % STAGES];
  }
};
