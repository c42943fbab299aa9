// What every rung is given, and how a finished sum becomes a result.
//
// A row of the activations is a token. Result [token][row] pairs it with a row of the weights.
//
// Options: ACTIVATION and BIAS_TYPE (float, float16 or bfloat16), and OUTPUT.
#pragma once
#include "common/packed.cuh"
#include "common/real.cuh"
#include "gemm_fp8/formats.cuh"

constexpr int RUN_COLUMNS = 8;  // 16 bytes of 16-bit floats

// How the sums of one row of the weights become results.
struct RowEnding {
  float factor;
  float bias;

  __device__ Output operator()(float sum) const { return OUTPUT::one(fmaf(sum, factor, bias)); }
};

// labkit/ops/gemm/weights/rung.py fills it in under the same names.
struct Operands {
  const ACTIVATION* a;    // rows start on 16-byte boundaries, and are filled up with zeros
  const void* codes;      // the weights, in the form that the rung reads
  const void* scales;     // as reordered.cuh has them, for the rungs on tensor cores
  const float* factors;   // likewise; null stands for ones
  const BIAS_TYPE* bias;  // may be null
  Output* c;
  int m;
  int n;
  int k;

  __device__ int runs() const { return ceil_div(k, RUN_COLUMNS); }

  // Past the last token, the last again. So a ragged tile needs no test until it is stored.
  __device__ const ACTIVATION* token(int index) const {
    return a + int64_t{min(index, m - 1)} * runs() * RUN_COLUMNS;
  }

  __device__ RowEnding ending(int row) const {
    row = min(row, n - 1);
    return {factors ? factors[row] : 1.0f, bias ? static_cast<float>(as_real(bias[row])) : 0.0f};
  }

  __device__ void store(int token, int row, Output result) const {
    if (token < m && row < n) c[int64_t{token} * n + row] = result;
  }

  // The results of `row` and the next, in one instruction if their address allows it.
  __device__ void store_pair(int token, int row, Output first, Output second) const {
    struct alignas(2 * sizeof(Output)) Both {
      Output first, second;
    };
    Output* target = c + int64_t{token} * n + row;
    if (token < m && row + 1 < n && is_aligned(target, sizeof(Both))) {
      *reinterpret_cast<Both*>(target) = {first, second};
    } else {
      store(token, row, first);
      store(token, row + 1, second);
    }
  }
};

__device__ inline float widen(float value) { return value; }
__device__ inline float widen(float16 value) { return convert_float16(value.bits); }
__device__ inline float widen(bfloat16 value) { return as_real(value); }

// Neighbouring numbers as floats, by as few loads as their alignment promises.
template <typename Real, int Count>
__device__ void load_floats(float (&values)[Count], const Real* source) {
  struct alignas(Count * sizeof(Real) < 16 ? Count * sizeof(Real) : 16) Loaded {
    Real at[Count];
  };
  const Loaded loaded = *reinterpret_cast<const Loaded*>(source);
#pragma unroll
  for (int i = 0; i < Count; ++i) values[i] = widen(loaded.at[i]);
}
