// Weights as a `Quantized` stores them: dense codes, row after row, and a grid of scales.
//
// Options: BITS and IS_SIGNED; for floats, those of packing/float_format.cuh; SCALE, the scales'
// type; BLOCK_ROWS and BLOCK_COLUMNS, which are 0 for a whole axis; ZERO_BITS, which is 0 if there
// are no zero points, and ZERO_IS_SIGNED.
#pragma once
#include "common/packed.cuh"
#include "common/real.cuh"
#if EXPONENT_BITS
#include "packing/float_format.cuh"
#endif

struct ScaleE8M0 {
  uint8_t code;
};

struct ScaleE4M3 {
  uint8_t code;
};

__device__ inline float as_real(ScaleE8M0 scale) {
  if (scale.code == 0) return 0x1p-127f;
  return __uint_as_float(scale.code == 0xff ? 0x7fc00000 : scale.code << 23);
}

// Its fields are put where a float16 has its own, which makes the value 256 times too small.
__device__ inline float as_real(ScaleE4M3 scale) {
  const int magnitude = scale.code & 0x7f;
  const int fields = magnitude == 0x7f ? 0xff : magnitude;  // NaN stays NaN
  return 256 * convert_float16((scale.code & 0x80) << 8 | fields << 7);
}

// The integer in the lowest bits of a word.
template <int Bits, bool IsSigned>
__device__ int integer_in(uint32_t word) {
  if constexpr (IsSigned) return static_cast<int>(word << (32 - Bits)) >> (32 - Bits);
  return word & low_bits(Bits);
}

__device__ inline float value_in(uint32_t word) {
#if EXPONENT_BITS
  return decode_float(word & low_bits(BITS));
#else
  return integer_in<BITS, IS_SIGNED>(word);
#endif
}

// What the weights of one block have in common.
struct Scaling {
  float scale;
  float zero;

  __device__ float operator()(float value) const {
    return (ZERO_BITS ? value - zero : value) * scale;
  }
};

// labkit/ops/gemm/weights/problem.py fills it in under the same names.
struct Stored {
  const uint8_t* values;
  const SCALE* scales;
  const uint8_t* zero_points;
  const float* tensor_scale;  // may be null
  int64_t value_bytes;
  int64_t zero_point_bytes;
  int n;
  int k;

  // The code of a weight, in the lowest bits, and those that follow it.
  __device__ uint32_t codes_from(int row, int column) const {
    return load_32_bits(values, value_bytes, (int64_t{row} * k + column) * BITS);
  }

  // Past the matrix, the nearest block. So no scale is read that does not exist.
  __device__ int64_t block_of(int row, int column) const {
    const uint32_t down = min(row, n - 1), across = min(column, k - 1);
    const int64_t block_row = BLOCK_ROWS ? down / max(BLOCK_ROWS, 1) : 0;
    if constexpr (BLOCK_COLUMNS == 0) return block_row;
    return block_row * ceil_div(k, BLOCK_COLUMNS) + across / max(BLOCK_COLUMNS, 1);
  }

  __device__ Scaling scaling(int row, int column) const {
    const int64_t block = block_of(row, column);
    const float scale = as_real(scales[block]);
    Scaling found = {scale * (tensor_scale ? *tensor_scale : 1.0f), 0};
    if constexpr (ZERO_BITS > 0) {
      const uint32_t word = load_32_bits(zero_points, zero_point_bytes, block * ZERO_BITS);
      found.zero = integer_in<ZERO_BITS ? ZERO_BITS : 1, ZERO_IS_SIGNED>(word);
    }
    return found;
  }

  // Eight weights from a column that is a multiple of eight, with zeros past the end of the row.
  __device__ void dequantize(float (&weights)[8], int row, int column) const {
    constexpr int CODES_PER_LOAD = BITS <= 4 ? 8 : 4;
    uint32_t codes;
    Scaling scaled;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (i % CODES_PER_LOAD == 0) codes = codes_from(row, column + i);
      if (i == 0 || BLOCK_COLUMNS % 8 != 0) scaled = scaling(row, column + i);
      const float weight = scaled(value_in(codes >> i % CODES_PER_LOAD * BITS));
      // What follows a row is the next row, whose NaN must not reach this one's sum.
      weights[i] = column + i < k ? weight : 0;
    }
  }
};
