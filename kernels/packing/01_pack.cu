// Pack: ordinary numbers in, BITS bits each out, with the range check in the same pass.
// A thread owns one group of 16 elements, so no two threads ever write to one byte.
#include "encode_integer.cuh"

// A group of the input, in registers. It is one 128-bit vector for each byte of a value.
union ValueGroup {
  VALUE values[GROUP_ELEMENTS];
  uint4 vectors[sizeof(VALUE)];
};

__device__ inline PackedGroup pack_group(const ValueGroup& group, uint32_t& misfit) {
  PackedGroup packed = {};
#pragma unroll
  for (int quad = 0; quad < 4; ++quad) {
    put_quad(packed, quad, close_gaps(encode_quad(group.values + 4 * quad, misfit)));
  }
  return packed;
}

// One value and one byte at a time: for the end of the array, and for unaligned arrays.
__device__ inline void pack_group_narrowly(const VALUE* values, int64_t count, uint8_t* packed,
                                           int64_t group, uint32_t& misfit) {
  const int64_t first = group * GROUP_ELEMENTS;
  ValueGroup loaded = {};
#pragma unroll
  for (int i = 0; i < GROUP_ELEMENTS; ++i) {
    if (first + i < count) loaded.values[i] = values[first + i];
  }
  const PackedGroup codes = pack_group(loaded, misfit);
#pragma unroll
  for (int i = 0; i < GROUP_BYTES; ++i) {
    const int64_t byte = group * GROUP_BYTES + i;
    if (8 * byte < count * BITS) packed[byte] = codes.words[i / 4] >> (8 * (i % 4));
  }
}

// Sets *found_misfit if some value has no code. The host then looks for the first such value.
extern "C" __global__ void __launch_bounds__(THREADS)
pack_values(const VALUE* __restrict__ values, int64_t count, uint8_t* __restrict__ packed,
            uint32_t* found_misfit) {
  const int64_t group = static_cast<int64_t>(blockIdx.x) * THREADS + threadIdx.x;
  const int64_t first = group * GROUP_ELEMENTS;
  uint32_t misfit = 0;

  const bool is_whole = first + GROUP_ELEMENTS <= count;
  if (is_whole && is_aligned(values, 16) && is_aligned(packed, GROUP_ALIGNMENT)) {
    ValueGroup loaded;
#pragma unroll
    for (int v = 0; v < sizeof(VALUE); ++v) {
      loaded.vectors[v] = reinterpret_cast<const uint4*>(values + first)[v];
    }
    store_group(packed, group, pack_group(loaded, misfit));
  } else if (first < count) {
    pack_group_narrowly(values, count, packed, group, misfit);
  }

  // The flag is in host memory, a long way off, so only one lane of a warp reports.
  const bool warp_found_misfit = __any_sync(ALL_LANES, misfit != 0);
  if (warp_found_misfit && threadIdx.x % WARP_SIZE == 0) *found_misfit = 1;
}
