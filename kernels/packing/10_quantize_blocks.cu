// Quantise in one pass. Kernels 07 and 08 read every value twice, for its block's maximum and then
// to round it. Here a team of threads keeps a block in its registers in between.
//
// Needs BLOCK_ROWS and BLOCK_GROUPS, the sides of a block, and TEAM_THREADS. ONE_ACROSS promises
// that a block is as wide as the matrix, which saves a division. Rows and blocks are whole groups
// of 16 values, and `values` starts on a 16-byte boundary.
#include "group_summary.cuh"
#include "quantize_group.cuh"
#include "team_total.cuh"

constexpr int TEAMS = ceil_div(THREADS, TEAM_THREADS);  // in a thread block
constexpr int TURNS = ceil_div(BLOCK_ROWS * BLOCK_GROUPS, TEAM_THREADS);  // groups for each thread
constexpr int BLOCK_THREADS = TEAMS * TEAM_THREADS;

// Half of an SM's threads keep the memory busy. Left to aim for more, the compiler spills.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 1024 / BLOCK_THREADS)
quantize_blocks(const VALUE* __restrict__ values, uint32_t rows, uint32_t row_groups, uint64_t seed,
                uint8_t* __restrict__ packed, void* __restrict__ scales,
                uint8_t* __restrict__ zero_points, const float* __restrict__ tensor_scale) {
  const uint32_t block = blockIdx.x * TEAMS + threadIdx.x / TEAM_THREADS;
  const uint32_t member = threadIdx.x % TEAM_THREADS;
  const uint32_t blocks_across = ONE_ACROSS ? 1 : ceil_div(row_groups, BLOCK_GROUPS);
  const uint32_t top = block / blocks_across * BLOCK_ROWS;
  const uint32_t left = block % blocks_across * BLOCK_GROUPS;

  // Load. On each turn, neighbouring threads have neighbouring groups. Zeros fill a short block.
  uint32_t groups[TURNS];
  bool is_inside[TURNS];
  FloatGroup loaded[TURNS] = {};
#pragma unroll
  for (int turn = 0; turn < TURNS; ++turn) {
    const uint32_t place = turn * TEAM_THREADS + member;
    const uint32_t row = top + place / BLOCK_GROUPS;
    const uint32_t column = left + place % BLOCK_GROUPS;
    groups[turn] = row * row_groups + column;
    is_inside[turn] = place < BLOCK_ROWS * BLOCK_GROUPS && row < rows && column < row_groups;
    if (is_inside[turn]) loaded[turn] = load_floats(values, groups[turn]);
  }

  // Agree on the scale.
  Extremes extremes = {};
  bool all_finite = true;
#pragma unroll
  for (int turn = 0; turn < TURNS; ++turn) {
    const GroupExtremes found = group_extremes(loaded[turn], values, groups[turn]);
    extremes = combine(extremes, found.extremes);
    all_finite &= found.all_finite;
  }
  extremes = team_total<TEAM_THREADS, BLOCK_THREADS>(extremes);

  Sum sum = {};
  if (IS_TERNARY) {
#pragma unroll
    for (const FloatGroup& group : loaded) {
      sum = combine(sum, group_sum(group, units_per_one(extremes)));
    }
    sum = team_total<TEAM_THREADS, BLOCK_THREADS>(sum);
  }
  const uint32_t count = min(rows - top, uint32_t{BLOCK_ROWS}) *
                         min(row_groups - left, uint32_t{BLOCK_GROUPS}) * GROUP_ELEMENTS;
  const Divisor divisor = divisor_for(extremes, sum, count, tensor_scale);
  if (member == 0 && top < rows) store_divisor(scales, zero_points, block, divisor);

  // Divide and round, which frees most registers, and then store.
  PackedGroup codes[TURNS] = {};
#pragma unroll
  for (int turn = 0; turn < TURNS; ++turn) {
    if (!is_inside[turn]) continue;
    codes[turn] = quantize_group(loaded[turn], all_finite, values, groups[turn], divisor, seed);
  }
#pragma unroll
  for (int turn = 0; turn < TURNS; ++turn) {
    store_with_warp<BLOCK_THREADS>(packed, groups[turn], is_inside[turn], codes[turn]);
  }
}
