// Copies to shared memory that run ahead of the products, 16 bytes a lane.
// sm_75 has no cp.async. There a copy is a load and a store, and other warps work while it waits.
// -DAS_ON_SM_75 runs that route on a newer card.
#pragma once
#include "common/mma.cuh"

#if __CUDA_ARCH__ >= 800 && !defined(AS_ON_SM_75)
#include "common/async_copy.cuh"

// A copy that is not `wanted` reads nothing, and writes zeros.
__device__ inline void start_copy_16(uint4* target, const uint4* source, bool wanted = true) {
  copy_async(target, source, wanted ? 16 : 0);
}
__device__ inline void close_copies() { close_copy_group(); }
template <int Pending>
__device__ void wait_for_copies() {
  wait_for_copy_groups<Pending>();
}
#else
__device__ inline void start_copy_16(uint4* target, const uint4* source, bool wanted = true) {
  *target = wanted ? __ldg(source) : uint4{};
}
__device__ inline void close_copies() {}
template <int Pending>
__device__ void wait_for_copies() {}
#endif

// Hides how a value was worked out, so that the compiler keeps it and does not work it out again in
// each turn of a loop.
template <typename Element>
__device__ const Element* settled(const Element* pointer) {
  asm("" : "+l"(pointer));
  return pointer;
}

__device__ inline uint32_t settled(uint32_t number) {
  asm("" : "+r"(number));
  return number;
}

// A warp copies `Parts` stretches of `PartBytes`, and lays them side by side. Each copy takes them
// from where `start_of(part)` says, or all from the same number of bytes further on.
template <int Parts, int PartBytes>
struct WarpCopier {
  static constexpr int PART_PIECES = PartBytes / 16;
  static constexpr int PASSES = ceil_div(Parts * PART_PIECES, WARP_SIZE);

  const uint8_t* sources[PASSES];

  template <typename Starts>
  __device__ void aim(Starts start_of) {
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      const uint32_t piece = pass * WARP_SIZE + lane_id();
      const void* start = start_of(piece / PART_PIECES);
      sources[pass] = settled(static_cast<const uint8_t*>(start) + piece % PART_PIECES * 16);
    }
  }

  __device__ void start_copy(void* target, uint64_t offset_bytes) const {
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      const int piece = pass * WARP_SIZE + lane_id();
      if ((pass + 1) * WARP_SIZE > Parts * PART_PIECES && piece >= Parts * PART_PIECES) break;
      const uint4* source = reinterpret_cast<const uint4*>(sources[pass] + offset_bytes);
      start_copy_16(static_cast<uint4*>(target) + piece, source);
    }
  }
};

constexpr int STAGED_COLUMNS = 64;
constexpr int STAGED_RUNS = STAGED_COLUMNS / 8;

// A chunk of some rows of 16-bit floats, in runs of eight.
template <int Rows>
struct StagedRows {
  uint4 runs[Rows][STAGED_RUNS];

  // ldmatrix reads the same run of eight rows: neighbours, or every other one of 16. This spreads
  // both kinds over all the banks.
  __device__ static int place(int row, int run) { return run ^ row % 8 ^ row / 8 % 2; }

  // Each lane names a row of one of four matrices, as for `load_matrices`.
  __device__ void load(uint32_t (&matrices)[4], int row, int run) const {
    load_matrices(matrices[0], matrices[1], matrices[2], matrices[3], &runs[row][place(row, run)]);
  }
};

// Copies chunk after chunk of the first `rows` rows. Past their end it writes zeros, which add
// nothing to a sum. Its addresses are worked out once, since the loop has no instructions to spare.
template <int Rows, int Threads>
struct RowCopier {
  static constexpr int ROWS_PER_PASS = Threads / STAGED_RUNS;
  static constexpr int PASSES = ceil_div(Rows, ROWS_PER_PASS);
  static constexpr int PERIOD = ceil_div(16, ROWS_PER_PASS);  // passes until the swizzle repeats

  const uint4* source;  // this thread's first run of the first chunk
  uint32_t pass_runs;
  uint32_t target_bytes[PERIOD];
  int runs_left;
  int rows;

  __device__ static int run() { return threadIdx.x % STAGED_RUNS; }
  __device__ static int row() { return threadIdx.x % Threads / STAGED_RUNS; }

  __device__ RowCopier(const void* first_row, int rows, int runs_per_row) : rows(rows) {
    const int64_t first_run = int64_t{row()} * runs_per_row + min(run(), runs_per_row - 1);
    source = settled(static_cast<const uint4*>(first_row) + first_run);
    pass_runs = uint32_t{ROWS_PER_PASS} * runs_per_row;
    runs_left = runs_per_row - run();
#pragma unroll
    for (int pass = 0; pass < PERIOD; ++pass) {
      const int target = pass * ROWS_PER_PASS + row();
      const int place = StagedRows<Rows>::place(target, run());
      target_bytes[pass] = settled(16 * (target * STAGED_RUNS + place));
    }
  }

  __device__ void start_copy(StagedRows<Rows>& staged, uint32_t chunk) const {
    const bool is_inside = static_cast<int>(chunk * STAGED_RUNS) < runs_left;
    const uint4* next = source + (is_inside ? chunk * STAGED_RUNS : 0);
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass, next += pass_runs) {
      uint4* period = staged.runs[pass / PERIOD * PERIOD * ROWS_PER_PASS];
      uint8_t* target = reinterpret_cast<uint8_t*>(period) + target_bytes[pass % PERIOD];
      if (pass * ROWS_PER_PASS + row() < rows) {
        start_copy_16(reinterpret_cast<uint4*>(target), next, is_inside);
      }
    }
  }
};
