// The exhaustive check behind kernels/packing/divisor.cuh. It takes a few seconds:
//
//     g++ -O2 -march=native -ffp-contract=off tests/packed/check_division.cpp && ./a.out
//
// Each format has at most 4 significant bits, so a code changes only at a number that has at most
// 5. The quick quotient is within one float of the true one, so the two can get different codes
// only beside such a point. This tries every significand of a scale with the values around every
// point. Exponents change nothing, as long as nothing underflows: `is_usable` sees to that.
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>

static float step(float value, int floats) {
  int32_t bits;
  std::memcpy(&bits, &value, 4);
  bits += floats;
  std::memcpy(&value, &bits, 4);
  return value;
}

static int side_of(float point, float quotient) { return (quotient > point) - (quotient < point); }

int main() {
  long tried = 0, wrong = 0, wrong_uncorrected = 0;
  for (int significand = 0; significand < 1 << 23; ++significand) {
    const float scale = step(1, significand), reciprocal = 1 / scale;
    for (int point = 16; point < 32; ++point) {
      for (int offset = -8; offset <= 8; ++offset) {
        const float value = step(point * scale, offset);
        const float estimate = value * reciprocal;
        const float excess = std::fma(estimate, scale, -value);
        const float quotient = std::fma(-excess, reciprocal, estimate);
        const int true_side = side_of(point, value / scale);
        tried += 1;
        wrong += side_of(point, quotient) != true_side;
        wrong_uncorrected += side_of(point, estimate) != true_side;
      }
    }
  }
  std::printf("%ld of %ld wrong; %ld without the correction\n", wrong, tried, wrong_uncorrected);
  return wrong != 0;
}
