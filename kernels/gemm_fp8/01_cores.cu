// Rung 1: FP8 as a way to store numbers. They become floats on their way into shared memory, and
// ordinary multiply-adds do the rest, so it runs on any card and every sum is a true float32 sum.
// Each value can also be scaled on that way, so this rung takes blocks of any width.
#include "common/thread_tile.cuh"
#include "gemm_fp8/scales.cuh"

constexpr int SLICE = 64;  // values of K in shared memory at a time: half a step

__device__ float half_to_float(uint16_t half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}

// E5M2 is the top byte of a half. E4M3 has one exponent bit fewer, and so a bias smaller by 8.
__device__ float decode(Fp8Format format, uint32_t code) {
  if (format == e5m2) return half_to_float(code << 8);
  const uint32_t sign = code & 0x80;
  const uint32_t magnitude = code & 0x7f;
  if (magnitude == 0x7f) return __int_as_float(0x7fffffff);  // E4M3's only NaN
  return 256 * half_to_float(sign << 8 | magnitude << 7);
}

struct FloatTile {
  float values[SLICE][TILE];  // K is the slow axis, so neighbouring lanes use neighbouring banks

  // Each of the 256 threads converts one chunk of 16 values.
  template <typename Scales>
  __device__ void load(const Operand& operand, Fp8Format format, const Scales& scales, int k,
                       int first_row, int first_chunk) {
    const int row = threadIdx.x % TILE;
    const int chunk = threadIdx.x / TILE;
    uint4 codes = {0, 0, 0, 0};
    if (operand.contains(first_row + row, first_chunk + chunk)) {
      codes = *operand.at(first_row + row, first_chunk + chunk);
    }
    const uint32_t words[] = {codes.x, codes.y, codes.z, codes.w};
#pragma unroll
    for (int i = 0; i < CHUNK_BYTES; ++i) {
      float value = decode(format, words[i / 4] >> i % 4 * 8 & 0xff);
      const int column = (first_chunk + chunk) * CHUNK_BYTES + i;
      if (SCALING == ON_LOAD && first_row + row < operand.rows && column < k) {
        value *= scales.at(first_row + row, column);
      }
      values[chunk * CHUNK_BYTES + i][row] = value;
    }
  }
};

extern "C" __global__ __launch_bounds__(THREADS) void gemm_fp8_cores(
    const uint4* a_codes, const uint4* b_codes, SCALE_PARAMETERS(a), SCALE_PARAMETERS(b), Output* c,
    int m, int n, int k) {
  const Operand a = fp8_operand(a_codes, m, k);
  const Operand b = fp8_operand(b_codes, n, k);
  const AScales a_scales = SCALE_FIELDS(a);
  const BScales b_scales = SCALE_FIELDS(b);
  const Tile tile = tile_of_block(TILE, TILE, n);
  __shared__ FloatTile a_tile, b_tile;

  float totals[PER_THREAD][PER_THREAD] = {};
  for (int step = 0; step < a.steps(); ++step) {
    float sums[PER_THREAD][PER_THREAD] = {};
    for (int chunk = 0; chunk < STEP_CHUNKS; chunk += SLICE / CHUNK_BYTES) {
      a_tile.load(a, A_FORMAT, a_scales, k, tile.row, step * STEP_CHUNKS + chunk);
      b_tile.load(b, B_FORMAT, b_scales, k, tile.col, step * STEP_CHUNKS + chunk);
      __syncthreads();  // the tiles are whole before anyone reads them
      for (int along = 0; along < SLICE; ++along) {
        for_each_result([&](int i, int j) {
          sums[i][j] += a_tile.values[along][thread_row(i)] * b_tile.values[along][thread_col(j)];
        });
      }
      __syncthreads();  // everyone has read them before they are overwritten
    }
    for_each_result([&](int i, int j) {
      const float a_scale = a_scales.of_step(min(tile.row + thread_row(i), m - 1), step);
      const float b_scale = b_scales.of_step(min(tile.col + thread_col(j), n - 1), step);
      totals[i][j] = promote(totals[i][j], sums[i][j], a_scale, b_scale);
    });
  }

  for_each_result([&](int i, int j) {
    const int row = tile.row + thread_row(i);
    const int col = tile.col + thread_col(j);
    if (row < m && col < n) {
      const float value = finish(totals[i][j], a_scales.at_the_end(row), b_scales.at_the_end(col));
      c[int64_t{row} * n + col] = OUTPUT::one(value);
    }
  });
}
