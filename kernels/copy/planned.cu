// A copy between any two layouts, in vectors of VECTOR_BITS: what lk.plan_copy planned.
// The planner has proved each vector contiguous and aligned on both sides, so nothing is checked.
//
// SRC_LAYOUT and DST_LAYOUT map a group's number to the offset of its first element. A group is
// VECTORS_PER_GROUP vectors: one, unless an element is wider than a vector or no power of two.
// With a thread layout, SHARERS threads take a group each; without one, SHARERS is 1.

#include "copy/static_layout.cuh"

using Source = SRC_LAYOUT;
using Destination = DST_LAYOUT;
using Index = INDEX_TYPE;  // 32 bits where they suffice: dividing 64 bits is slow

static_assert(VECTOR_BITS <= 128 && (VECTOR_BITS & (VECTOR_BITS - 1)) == 0,
              "A vector is a power of two of bits, up to 128.");

// The type decides the instruction: a uint4 promises 16-byte alignment, so it loads as LDG.128.
#if VECTOR_BITS == 128
using Vector = uint4;
#elif VECTOR_BITS == 64
using Vector = uint64_t;
#elif VECTOR_BITS == 32
using Vector = uint32_t;
#elif VECTOR_BITS == 16
using Vector = uint16_t;
#else
using Vector = uint8_t;
#endif

// Where vector `number` starts, in bits from the pointer.
template <typename Side>
__device__ int64_t first_bit(Index number) {
  const Index turn = number / SHARERS;
  const Index group = turn / VECTORS_PER_GROUP * SHARERS + number % SHARERS;
  return Side::offset(group) * ELEMENT_BITS + turn % VECTORS_PER_GROUP * VECTOR_BITS;
}

__device__ Vector load(const uint8_t* src, int64_t bit) {
  const Vector loaded = *reinterpret_cast<const Vector*>(src + (bit >> 3));
#if VECTOR_BITS >= 8
  return loaded;
#else
  return loaded >> (bit & 7);
#endif
}

__device__ void store(uint8_t* dst, int64_t bit, Vector vector) {
#if VECTOR_BITS >= 8
  *reinterpret_cast<Vector*>(dst + (bit >> 3)) = vector;
#else
  // Other threads own the other bits of this byte. Atomics work on aligned 32-bit words.
  uint8_t* byte = dst + (bit >> 3);
  const int bytes_into_word = reinterpret_cast<uint64_t>(byte) % 4;
  uint32_t* word = reinterpret_cast<uint32_t*>(byte - bytes_into_word);
  const int shift = 8 * bytes_into_word + (bit & 7);
  const uint32_t mask = (1u << VECTOR_BITS) - 1;
  atomicAnd(word, ~(mask << shift));
  atomicOr(word, (vector & mask) << shift);
#endif
}

extern "C" __global__ void __launch_bounds__(THREADS)
    copy_planned(const uint8_t* __restrict__ src, uint8_t* __restrict__ dst, Index count) {
  // Neighbouring lanes take neighbouring vectors, so that a warp's request coalesces.
  const Index first = static_cast<Index>(blockIdx.x) * (THREADS * VECTORS_PER_THREAD) + threadIdx.x;

  // All loads come before the first store, so that they wait for memory together.
  Vector held[VECTORS_PER_THREAD] = {};
#pragma unroll
  for (int i = 0; i < VECTORS_PER_THREAD; ++i) {
    const Index number = first + i * THREADS;
    if (number < count) held[i] = load(src, first_bit<Source>(number));
  }
#pragma unroll
  for (int i = 0; i < VECTORS_PER_THREAD; ++i) {
    const Index number = first + i * THREADS;
    if (number < count) store(dst, first_bit<Destination>(number), held[i]);
  }
}
