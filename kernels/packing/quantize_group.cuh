// From a group of values and their scale to packed codes: the quick way if it applies.
#pragma once

#include "float_group.cuh"
#include "scale_rule.cuh"

__device__ inline PackedGroup quantize_quickly(const FloatGroup& loaded, Divisor divisor) {
  PackedGroup codes = {};
#pragma unroll
  for (int quad = 0; quad < 4; ++quad) {
    float quotients[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) quotients[i] = divisor.divide(value_at(loaded, 4 * quad + i));
    put_quad(codes, quad, encode_quotients(quotients, divisor));
  }
  return codes;
}

// By the definition. It reads memory again, so that its loop need not be unrolled.
__device__ inline PackedGroup quantize_carefully(const VALUE* values, int64_t group,
                                                 Divisor divisor, uint64_t seed) {
  PackedGroup codes = {};
#pragma unroll 1
  for (int i = GROUP_ELEMENTS - 1; i >= 0; --i) {
    // The codes so far move up by one, to make room at the bottom.
#pragma unroll
    for (int word = 3; word > 0; --word) {
      codes.words[word] = __funnelshift_l(codes.words[word - 1], codes.words[word], BITS);
    }
    const int64_t index = group * GROUP_ELEMENTS + i;
    const uint32_t code = encode_scaled(as_real(values[index]), divisor, seed, index);
    codes.words[0] = codes.words[0] << BITS | code;
  }
  return codes;
}

// `loaded` is group number `group` of `values`. `all_finite` promises no infinity or NaN in it.
__device__ inline PackedGroup quantize_group(const FloatGroup& loaded, bool all_finite,
                                             const VALUE* values, int64_t group, Divisor divisor,
                                             uint64_t seed) {
  if (THE_ROUNDING == Rounding::nearest_even && all_finite && divisor.is_usable()) {
    return quantize_quickly(loaded, divisor);
  }
  return quantize_carefully(values, group, divisor, seed);
}

// Stores a group's codes, if it `is_inside`. Every lane of the warp must call it.
// At 5 and 7 bits a group is that many 2-byte pieces. If each lane stored its own, each store would
// touch a little of every sector, at a third of the speed. So the pieces go through shared memory,
// and neighbouring lanes store neighbouring ones.
template <int BlockThreads>
__device__ inline void store_with_warp(uint8_t* packed, uint32_t group, bool is_inside,
                                       const PackedGroup& codes) {
  if constexpr (BITS != 5 && BITS != 7) {
    if (is_inside) store_group(packed, group, codes);
  } else {
    // Each group has a slot of eight pieces, of which it fills BITS. Eight lanes store one slot, so
    // no lane has to divide by 5 or 7 to find its piece.
    constexpr int SLOT_PIECES = 8, SLOTS_AT_ONCE = WARP_SIZE / SLOT_PIECES;
    constexpr uint32_t OUTSIDE = ~0u;
    __shared__ uint4 slots[BlockThreads];
    __shared__ uint32_t group_of[BlockThreads];
    slots[threadIdx.x] = {codes.words[0], codes.words[1], codes.words[2], codes.words[3]};
    group_of[threadIdx.x] = is_inside ? group : OUTSIDE;
    __syncwarp();  // every lane's codes are written before any are read

    const int lane = threadIdx.x % WARP_SIZE, piece = lane % SLOT_PIECES;
    const int first_thread = threadIdx.x - lane;
    const uint16_t* staged = reinterpret_cast<const uint16_t*>(slots + first_thread) + lane;
    const uint32_t* targets = group_of + first_thread + lane / SLOT_PIECES;
    if (piece < BITS) {
#pragma unroll
      for (int step = 0; step < SLOT_PIECES; ++step) {
        const uint32_t target = targets[step * SLOTS_AT_ONCE];
        uint16_t* pieces = reinterpret_cast<uint16_t*>(packed + uint64_t{target} * GROUP_BYTES);
        if (target != OUTSIDE) pieces[piece] = staged[step * WARP_SIZE];
      }
    }
    __syncwarp();  // all are read before the next call overwrites them
  }
}
