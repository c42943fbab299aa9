// The exhaustive check behind kernels/packing/divisor.cuh. It takes a few seconds:
//
//     g++ -O2 -march=native -ffp-contract=off tests/packed/check_division.cpp && ./a.out
//
// Before its last rounding, the quick quotient is within 2^-22 of a float's step of the true one.
// So it can round the other way only if the true one is that close to halfway between two floats.
// With value, scale and halfway point as integers of 24, 24 and 25 bits, that means
//
//     value * 2^shift = halfway * scale + miss,    for a shift of 24 or 25, and |miss| <= 8.
//
// This solves that for every scale, with twice the range of misses. Exponents change nothing, as
// long as nothing underflows: `is_usable` sees to that.
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <initializer_list>

// The inverse of an odd number modulo 2^32. Each step of Newton's method doubles the right bits.
static uint32_t inverse_of(uint32_t odd) {
  uint32_t inverse = odd;
  for (int step = 0; step < 4; ++step) inverse *= 2 - odd * inverse;
  return inverse;
}

int main() {
  long tried = 0, wrong = 0, wrong_uncorrected = 0;
  const auto check = [&](float value, float scale) {
    const float reciprocal = 1 / scale, estimate = value * reciprocal;
    const float excess = std::fma(estimate, scale, -value);
    tried += 1;
    wrong += std::fma(-excess, reciprocal, estimate) != value / scale;
    wrong_uncorrected += estimate != value / scale;
  };

  for (int64_t scale = 1 << 23; scale < 1 << 24; ++scale) {
    const int twos = __builtin_ctzll(scale);
    const uint32_t inverse = inverse_of(scale >> twos);
    for (int miss = -16; miss <= 16; ++miss) {
      if (miss == 0 || miss % (1 << twos)) continue;  // no quotient lies exactly halfway
      for (const int shift : {24, 25}) {
        const int64_t period = 1 << (shift - twos);
        const int64_t first = (-miss / (1 << twos) * inverse) % period;
        for (int64_t halfway = first; halfway < 1 << 25; halfway += period) {
          const int64_t value = (halfway * scale + miss) >> shift;
          if (halfway >= 1 << 24 && value < 1 << 24) check(value, scale);
        }
      }
    }
  }
  std::printf("%ld of %ld wrong; %ld without the correction\n", wrong, tried, wrong_uncorrected);
  return wrong != 0;
}
