// A quad is 4 elements: one 128-bit vector of floats, and whole bytes if BITS is even.
// Needs BITS, the packed width.
#pragma once

#include "common/packed.cuh"
#include "common/real.cuh"

static_assert(BITS >= 1 && BITS <= 8, "an element has 1 to 8 bits");

constexpr int THREADS = 256;
constexpr int QUADS_PER_THREAD = 4;
constexpr int QUAD_BYTES = BITS / 2;

template <typename Value>
struct alignas(sizeof(Value) < 4 ? 4 * sizeof(Value) : 16) Quad {
  Value values[4];
};

// On each turn, neighbouring threads have neighbouring quads.
__device__ inline int64_t own_quad(int turn) {
  return (static_cast<int64_t>(blockIdx.x) * QUADS_PER_THREAD + turn) * THREADS + threadIdx.x;
}

// Elements past `count` read as zero.
template <typename Value>
__device__ inline Quad<Value> load_quad(const Value* values, int64_t count, int64_t quad) {
  if (4 * quad + 4 <= count && is_aligned(values, alignof(Quad<Value>))) {
    return reinterpret_cast<const Quad<Value>*>(values)[quad];
  }
  Quad<Value> loaded = {};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (4 * quad + i < count) loaded.values[i] = values[4 * quad + i];
  }
  return loaded;
}

// `packed` starts on a 4-byte boundary. Spare bits of its last byte become zero.
__device__ inline void store_codes(uint8_t* packed, int64_t count, int64_t quad, uint32_t codes) {
  const int64_t elements_left = count - 4 * quad;
  if (BITS == 8 && elements_left >= 4) {
    reinterpret_cast<uint32_t*>(packed)[quad] = codes;
  } else if (BITS == 4 && elements_left >= 4) {
    reinterpret_cast<uint16_t*>(packed)[quad] = codes;
  } else if (elements_left > 0) {
    const int bit_count = BITS * (elements_left < 4 ? elements_left : 4);
    codes &= low_bits(bit_count);
#pragma unroll
    for (int i = 0; i < QUAD_BYTES; ++i) {
      if (8 * i < bit_count) packed[quad * QUAD_BYTES + i] = codes >> (8 * i);
    }
  }
}

// The same for an odd BITS, where two quads end on a byte. Every lane of the warp must call it.
__device__ inline void store_codes_in_pairs(uint8_t* packed, int64_t count, int64_t quad,
                                            uint32_t codes) {
  const uint64_t next = __shfl_down_sync(ALL_LANES, codes, 1);
  const int64_t elements_left = count - 4 * quad;
  if (quad % 2 || elements_left <= 0) return;
  const int bit_count = BITS * (elements_left < 8 ? elements_left : 8);
  const uint64_t both = (codes | next << (4 * BITS)) & ~(~0ull << bit_count);
#pragma unroll
  for (int i = 0; i < BITS; ++i) {
    if (8 * i < bit_count) packed[quad / 2 * BITS + i] = both >> (8 * i);
  }
}

// `values` starts on a 16-byte boundary.
__device__ inline void store_floats(float* values, int64_t count, int64_t quad,
                                    Quad<float> floats) {
  if (4 * quad + 4 <= count) {
    reinterpret_cast<Quad<float>*>(values)[quad] = floats;
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (4 * quad + i < count) values[4 * quad + i] = floats.values[i];
  }
}
