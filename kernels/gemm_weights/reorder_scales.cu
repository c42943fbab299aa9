// Puts the scales in the order and the type in which the tensor-core rungs read them.
//
// A warp takes a row. It takes a power of two out of the row's scales, so that the largest fits 16
// bits whatever its size, and leaves that in the row's float32 factor. If the row's scales are too
// far apart to fit together, it raises the flag, and the host uses a rung with float32 scales.
//
// Needs SPAN_BITS: how many powers of two a scale may lie below its row's largest.
#include "gemm_weights/order.cuh"

constexpr int GROUP_COLUMNS = GROUP ? GROUP : PADDED_COLUMNS;

__device__ inline double two_to_the(int exponent) {
  return __longlong_as_double(int64_t{exponent + 1023} << 52);
}

__device__ inline bool is_finite(float value) { return fabsf(value) <= 0x1.fffffep127f; }

struct Row {
  const Stored& stored;
  const ChunkCodes* codes;
  int row;

  // The scale of a group of zeros can be anything, so it is taken to be 0. So is that of padding.
  __device__ Scaling scaling(int group) const {
    const int first = group * GROUP_COLUMNS;
    if (row >= stored.n || first >= stored.k) return {};
    const Scaling found = stored.scaling(row, first);
    for (int column = first; column < min(first + GROUP_COLUMNS, stored.k); ++column) {
      const uint32_t code = narrow_code(reordered_code(codes, stored.k, row, column));
      if (found(value_in(code)) != 0) return found;
    }
    return {};
  }

  // Where a group's scale goes, counted in scales. Any zero point comes two further on.
  __device__ int64_t place(int group) const {
    const int spans = chunks_per_panel(stored.k) * CHUNK_COLUMNS / SPAN_COLUMNS;
    const int64_t span = int64_t{row / PANEL_ROWS} * spans + group / SPAN_GROUPS;
    const int64_t quad = span * (PANEL_ROWS / 2) + row % PANEL_ROWS / 2;
    return (quad * SPAN_GROUPS + group % SPAN_GROUPS) * 2 * (1 + ZERO_POINTS) + row % 2;
  }
};

extern "C" __global__ void reorder_scales(const Stored stored, const ChunkCodes* codes,
                                          void* scales, float* factors, uint32_t* flag) {
  const int lane = threadIdx.x % WARP_SIZE;
  const Row row = {stored, codes, static_cast<int>(blockIdx.x * 8 + threadIdx.x / WARP_SIZE)};
  const int groups = chunks_per_panel(stored.k) * CHUNK_COLUMNS / GROUP_COLUMNS;
  double factor;
  bool fits = true;
  bool has_nan = false;

  if constexpr (GROUP == 0) {
    factor = stored.scaling(row.row, 0).scale * two_to_the(WIDENING_SHIFT);
  } else if constexpr (BYTE_SCALES) {
    factor = (stored.tensor_scale ? *stored.tensor_scale : 1) *
             two_to_the(CODE_SHIFT - BYTE_SCALE_SHIFT);
    const uint8_t* bytes = reinterpret_cast<const uint8_t*>(stored.scales);
    for (int group = lane; group < groups; group += WARP_SIZE) {
      const uint8_t code = bytes[stored.block_of(row.row, group * GROUP)];
      static_cast<uint8_t*>(scales)[row.place(group)] = code & 0x7f;
      has_nan |= (code & 0x7f) == 0x7f;
      fits &= code <= 0x80 || code == 0xff;  // the converter has no room for a sign
    }
  } else {
    uint32_t largest = 0;  // the bits of floats that are not negative compare as the floats do
    for (int group = lane; group < groups; group += WARP_SIZE) {
      const float scale = row.scaling(group).scale;
      if (is_finite(scale)) largest = max(largest, __float_as_uint(fabsf(scale)));
    }
    for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2) {
      largest = max(largest, __shfl_xor_sync(ALL_LANES, largest, distance));
    }
    const int above = largest ? static_cast<int>(largest >> 23) - 126 : 0;  // largest < 2^above
    factor = two_to_the(above - SCALE_CEILING + CODE_SHIFT + WIDENING_SHIFT);

    for (int group = lane; group < groups; group += WARP_SIZE) {
      const Scaling found = row.scaling(group);
      const float zero = found.zero + CODE_OFFSET;
      const Pair both = pair_of(found.scale * two_to_the(SCALE_CEILING - above), zero);
      uint16_t* target = static_cast<uint16_t*>(scales) + row.place(group);
      target[0] = both;
      if constexpr (ZERO_POINTS) target[2] = both >> 16;
      const bool is_lost = found.scale != 0 && fabsf(found.scale) < two_to_the(above - SPAN_BITS);
      fits &= !is_lost && 0 <= zero && zero <= 1 << CODE_BITS;
    }
  }

  // A factor that float32 can hold only roughly, or not at all, does not fit either.
  const float rounded = factor;
  fits = __all_sync(ALL_LANES, fits) && (rounded == factor || factor != factor);
  has_nan = __any_sync(ALL_LANES, has_nan);
  if (lane != 0) return;
  // A CUDA graph cannot ask the host. There, such a row's results are NaN rather than wrong.
  factors[row.row] = fits && !has_nan ? rounded : __uint_as_float(0x7fc00000);
  if (!fits) *flag = 1;
}
