// A group is 16 elements: one 128-bit vector at a byte each, and 2 * BITS bytes when packed.
// Needs BITS, the element width.
#pragma once

#include "common/packed.cuh"

static_assert(BITS >= 1 && BITS <= 8, "an element has 1 to 8 bits");

constexpr int THREADS = 256;
constexpr int GROUP_ELEMENTS = 16;
constexpr int GROUP_BYTES = 2 * BITS;
constexpr uint32_t EACH_BYTE = 0x01010101;

// The widest access that divides a packed group: its size's largest power-of-two factor.
constexpr int GROUP_ALIGNMENT = GROUP_BYTES & -GROUP_BYTES;

template <int Bytes> struct Piece;
template <> struct Piece<2> { using Type = uint16_t; };
template <> struct Piece<4> { using Type = uint32_t; };
template <> struct Piece<8> { using Type = uint2; };
template <> struct Piece<16> { using Type = uint4; };

// Sixteen packed codes, in registers.
union PackedGroup {
  uint32_t words[4];
  Piece<GROUP_ALIGNMENT>::Type pieces[GROUP_BYTES / GROUP_ALIGNMENT];
};

__device__ inline PackedGroup load_group(const uint8_t* packed, int64_t group) {
  const auto* pieces =
      reinterpret_cast<const Piece<GROUP_ALIGNMENT>::Type*>(packed + group * GROUP_BYTES);
  PackedGroup result = {};
#pragma unroll
  for (int i = 0; i < GROUP_BYTES / GROUP_ALIGNMENT; ++i) result.pieces[i] = pieces[i];
  return result;
}

__device__ inline void store_group(uint8_t* packed, int64_t group, const PackedGroup& codes) {
  auto* pieces = reinterpret_cast<Piece<GROUP_ALIGNMENT>::Type*>(packed + group * GROUP_BYTES);
#pragma unroll
  for (int i = 0; i < GROUP_BYTES / GROUP_ALIGNMENT; ++i) pieces[i] = codes.pieces[i];
}

// Four codes, one a byte, moved side by side:  ...d...c...b...a  ->  ......dc......ba  ->  dcba
__device__ inline uint32_t close_gaps(uint32_t bytes) {
  // One multiplication adds four shifted copies, which line the four bits up in the top byte.
  if (BITS == 1) return (bytes * 0x01020408) >> 24;
  const uint32_t pairs = (bytes & 0x00ff00ff) | ((bytes & 0xff00ff00) >> (8 - BITS));
  return (pairs & 0xffff) | ((pairs >> 16) << (2 * BITS));
}

// The opposite: the four lowest codes, one a byte.
__device__ inline uint32_t open_gaps(uint32_t codes) {
  if (BITS == 1) return ((codes & 0xf) * 0x00204081) & EACH_BYTE;
  constexpr uint32_t PAIR = low_bits(2 * BITS);
  constexpr uint32_t FIRST_OF_PAIRS = low_bits(BITS) * 0x00010001;
  const uint32_t pairs = (codes & PAIR) | (((codes >> (2 * BITS)) & PAIR) << 16);
  return (pairs & FIRST_OF_PAIRS) | (((pairs >> BITS) & FIRST_OF_PAIRS) << 8);
}

// Codes 4 * quad to 4 * quad + 3 of a group. At some widths they straddle two words.
__device__ inline void put_quad(PackedGroup& group, int quad, uint32_t codes) {
  const int word = quad * 4 * BITS / 32;
  const int shift = quad * 4 * BITS % 32;
  group.words[word] |= codes << shift;
  if (shift + 4 * BITS > 32) group.words[word + 1] |= codes >> (32 - shift);
}

__device__ inline uint32_t get_quad(const PackedGroup& group, int quad) {
  const int word = quad * 4 * BITS / 32;
  const int shift = quad * 4 * BITS % 32;
  const uint32_t next = shift + 4 * BITS > 32 ? group.words[word + 1] : 0;
  return __funnelshift_r(group.words[word], next, shift);
}
