// The math library. NVIDIA's own comes only with its compiler, so last bits may differ from a GPU's.
// Most functions are a series in double, which is short to read and exact enough for a float.

#define LABKIT_EXACT_1(name)                                                 \
  LABKIT_DEVICE double name(double x) { return __builtin_##name(x); }        \
  LABKIT_DEVICE float name##f(float x) { return __builtin_##name##f(x); }    \
  LABKIT_OVERLOADS_1(name)
#define LABKIT_EXACT_2(name)                                                               \
  LABKIT_DEVICE double name(double a, double b) { return __builtin_##name(a, b); }         \
  LABKIT_DEVICE float name##f(float a, float b) { return __builtin_##name##f(a, b); }      \
  LABKIT_OVERLOADS_2(name)
// As in C++, floats stay floats, and any other numbers become doubles.
#define LABKIT_OVERLOADS_1(name)                                  \
  LABKIT_DEVICE float name(float x) { return name##f(x); }        \
  template <class T, labkit_only_if<__is_integral(T)> = 0>        \
  LABKIT_DEVICE double name(T x) { return name(double(x)); }
#define LABKIT_OVERLOADS_2(name)                                                            \
  LABKIT_DEVICE float name(float a, float b) { return name##f(a, b); }                      \
  template <class A, class B, labkit_only_if<__is_arithmetic(A) && __is_arithmetic(B)> = 0> \
  LABKIT_DEVICE double name(A a, B b) { return name(double(a), double(b)); }
#define LABKIT_BY_DOUBLE_1(name) \
  LABKIT_DEVICE float name##f(float x) { return name(double(x)); } LABKIT_OVERLOADS_1(name)
#define LABKIT_BY_DOUBLE_2(name)                                                       \
  LABKIT_DEVICE float name##f(float a, float b) { return name(double(a), double(b)); } \
  LABKIT_OVERLOADS_2(name)

template <bool> struct labkit_condition {};
template <> struct labkit_condition<true> { using type = int; };
template <bool Holds> using labkit_only_if = typename labkit_condition<Holds>::type;

LABKIT_EXACT_1(fabs) LABKIT_EXACT_1(sqrt) LABKIT_EXACT_1(floor) LABKIT_EXACT_1(ceil)
LABKIT_EXACT_1(trunc) LABKIT_EXACT_1(rint) LABKIT_EXACT_1(nearbyint) LABKIT_EXACT_1(round)
LABKIT_EXACT_2(fmin) LABKIT_EXACT_2(fmax) LABKIT_EXACT_2(copysign)

#define LABKIT_FOR_EACH_REAL(T)                                                      \
  LABKIT_DEVICE T abs(T x) { return fabs(x); }                                       \
  LABKIT_DEVICE T fma(T a, T b, T c) { return __builtin_elementwise_fma(a, b, c); }  \
  LABKIT_DEVICE bool isnan(T x) { return __builtin_isnan(x); }                       \
  LABKIT_DEVICE bool isinf(T x) { return __builtin_isinf(x); }                       \
  LABKIT_DEVICE bool isfinite(T x) { return __builtin_isfinite(x); }                 \
  LABKIT_DEVICE bool signbit(T x) { return __builtin_signbit(x); }
LABKIT_FOR_EACH_REAL(float)
LABKIT_FOR_EACH_REAL(double)
#define LABKIT_REAL_EXTREMES(R, A, B, f)                                \
  LABKIT_ANYWHERE R min(A a, B b) { return __builtin_fmin##f(a, b); }   \
  LABKIT_ANYWHERE R max(A a, B b) { return __builtin_fmax##f(a, b); }
LABKIT_REAL_EXTREMES(float, float, float, f)
LABKIT_REAL_EXTREMES(double, double, double, )
LABKIT_REAL_EXTREMES(double, float, double, )
LABKIT_REAL_EXTREMES(double, double, float, )
LABKIT_DEVICE float fmaf(float a, float b, float c) { return fma(a, b, c); }
LABKIT_DEVICE float fdividef(float a, float b) { return a / b; }
LABKIT_DEVICE long lrintf(float x) { return __float2ll_rn(x); }
LABKIT_DEVICE long lrint(double x) { return __double2ll_rn(x); }
LABKIT_DEVICE long lroundf(float x) { return roundf(x); }
LABKIT_DEVICE long lround(double x) { return round(x); }
LABKIT_DEVICE float nanf(const char*) { return __builtin_nanf(""); }
LABKIT_DEVICE double nan(const char*) { return __builtin_nan(""); }
LABKIT_DEVICE double rsqrt(double x) { return 1 / sqrt(x); }
LABKIT_DEVICE float rsqrtf(float x) { return __nvvm_rsqrt_approx_f(x); }
LABKIT_OVERLOADS_1(rsqrt)

namespace labkit_math {

constexpr double kInfinity = __builtin_inf(), kNan = __builtin_nan("");
constexpr double kPi = 0x1.921fb54442d18p1, kRestOfPi = 0x1.1a62633145c07p-53;
constexpr double kLn2 = 0x1.62e42fefa39efp-1, kRestOfLn2 = 0x1.abc9e3b39803fp-56;
constexpr double kRootOfPi = 1.7724538509055160273;

LABKIT_DEVICE double two_to(int power) { return __longlong_as_double((power + 1023ll) << 52); }

// e^x - 1, for x within ln 2 of zero.
LABKIT_DEVICE double small_expm1(double x) {
  double sum = 1;
  for (int n = 18; n > 1; --n) sum = 1 + sum * x * (1.0 / n);
  return x * sum;
}

// x + x s / 3 + x s^2 / 5 + ..., which is atanh(x) if s = x^2, and atan(x) if s = -x^2.
LABKIT_DEVICE double odd_series(double x, double s) {
  double sum = 0;
  for (int n = 25; n > 0; n -= 2) sum = sum * s + 1.0 / n;
  return x * sum;
}

// sin(x + quarters * pi / 2).
LABKIT_DEVICE double turned_sine(double x, int quarters) {
  const double turns = rint(x * (2 / kPi));
  const double rest = fma(-turns, kRestOfPi / 2, fma(-turns, kPi / 2, x));
  const long long quadrant = __double2ll_rn(turns) + quarters;
  double sine = 1, cosine = 1;
  for (int n = 18; n > 0; n -= 2) {
    sine = 1 - sine * rest * rest * (1.0 / (n * (n + 1)));
    cosine = 1 - cosine * rest * rest * (1.0 / (n * (n - 1)));
  }
  const double size = quadrant & 1 ? cosine : rest * sine;
  return quadrant & 2 ? -size : size;
}

}  // namespace labkit_math

// In three steps, since no one double holds every power that may be needed.
LABKIT_DEVICE double ldexp(double x, int power) {
  using labkit_math::two_to;
  const int whole = max(-2200, min(power, 2200)), third = whole / 3;
  return x * two_to(whole - 2 * third) * two_to(third) * two_to(third);
}
LABKIT_DEVICE double frexp(double x, int* power) {
  const bool is_tiny = fabs(x) < 0x1p-1022;
  const int field = __double2hiint(is_tiny ? x * 0x1p54 : x) >> 20 & 0x7ff;
  *power = x == 0 || !isfinite(x) ? 0 : field - 1022 - 54 * is_tiny;
  return ldexp(x, -*power);
}
LABKIT_DEVICE float ldexpf(float x, int power) { return ldexp(double(x), power); }
LABKIT_DEVICE float ldexp(float x, int power) { return ldexpf(x, power); }
LABKIT_DEVICE double scalbn(double x, int power) { return ldexp(x, power); }
LABKIT_DEVICE float scalbnf(float x, int power) { return ldexpf(x, power); }
LABKIT_DEVICE float frexpf(float x, int* power) { return frexp(double(x), power); }
LABKIT_DEVICE float frexp(float x, int* power) { return frexpf(x, power); }
LABKIT_DEVICE int ilogb(double x) {
  int power;
  frexp(x, &power);
  return isinf(x) ? __INT_MAX__ : x == 0 || isnan(x) ? -__INT_MAX__ - 1 : power - 1;
}
LABKIT_DEVICE int ilogbf(float x) { return ilogb(x); }
LABKIT_DEVICE float modff(float x, float* whole) {
  *whole = truncf(x);
  return copysignf(isinf(x) ? 0 : x - *whole, x);
}

LABKIT_DEVICE double exp(double x) {
  using namespace labkit_math;
  const double within = x < -800 ? -800 : x > 800 ? 800 : x, power = rint(within * (1 / kLn2));
  const double rest = fma(-power, kRestOfLn2, fma(-power, kLn2, within));
  return ldexp(1 + small_expm1(rest), __double2int_rn(power));
}
LABKIT_DEVICE double exp2(double x) {
  const double power = rint(fmax(-1200.0, fmin(x, 1200.0)));
  return ldexp(exp((x - power) * labkit_math::kLn2), __double2int_rn(power));
}
LABKIT_DEVICE double expm1(double x) {
  return fabs(x) < labkit_math::kLn2 ? labkit_math::small_expm1(x) : exp(x) - 1;
}
LABKIT_DEVICE double log2(double x) {
  using namespace labkit_math;
  if (!(x > 0 && x < kInfinity)) return x == 0 ? -kInfinity : x < 0 ? kNan : x;
  int power;
  double fraction = frexp(x, &power);
  if (fraction < 0.7071) fraction *= 2, --power;
  const double ratio = (fraction - 1) / (fraction + 1);
  return power + odd_series(ratio, ratio * ratio) * (2 / kLn2);
}
LABKIT_DEVICE double log(double x) { return log2(x) * labkit_math::kLn2; }
LABKIT_DEVICE double log10(double x) { return log2(x) * 0.30102999566398119521; }
LABKIT_DEVICE double log1p(double x) {
  const double sum = 1 + x;
  return sum == 1 || x > 0x1p1023 ? x : log(sum) * (x / (sum - 1));
}
LABKIT_DEVICE double pow(double base, double power) {
  const bool is_whole = power == rint(power), is_odd = is_whole && power / 2 != rint(power / 2);
  if (is_whole && fabs(power) <= 64) {  // by squaring, so that pow(3, 2) is exactly 9
    double product = 1, square = base;
    for (int bits = fabs(power); bits; bits /= 2, square *= square) product *= bits & 1 ? square : 1;
    return power < 0 ? 1 / product : product;
  }
  if (base < 0 && !is_whole && isfinite(base)) return labkit_math::kNan;
  const double size = fabs(base) == 1 ? 1 : exp2(power * log2(fabs(base)));
  return is_odd ? copysign(size, base) : size;
}
LABKIT_DEVICE double exp10(double x) { return pow(10.0, x); }
LABKIT_DEVICE double cbrt(double x) {
  const double root = copysign(exp2(log2(fabs(x)) / 3), x);
  return x == 0 || !isfinite(x) ? x : root - (root - x / (root * root)) / 3;
}
LABKIT_DEVICE double hypot(double a, double b) {
  const double larger = fmax(fabs(a), fabs(b));
  const double scale = larger > 0x1p500 ? 0x1p-600 : larger < 0x1p-500 ? 0x1p600 : 1;
  return isinf(larger) ? larger : sqrt(a * scale * (a * scale) + b * scale * (b * scale)) / scale;
}
// Long division, in which each subtraction is exact.
LABKIT_DEVICE double fmod(double a, double b) {
  if (!isfinite(a) || !(fabs(b) > 0)) return labkit_math::kNan;
  double rest = fabs(a);
  while (rest >= fabs(b)) {
    const double step = ldexp(fabs(b), ilogb(rest) - ilogb(b));
    rest -= step > rest ? step / 2 : step;
  }
  return copysign(rest, a);
}

LABKIT_DEVICE double sin(double x) { return labkit_math::turned_sine(x, 0); }
LABKIT_DEVICE double cos(double x) { return labkit_math::turned_sine(x, 1); }
LABKIT_DEVICE double tan(double x) { return sin(x) / cos(x); }
LABKIT_DEVICE double atan(double x) {
  double tangent = fabs(x) > 1 ? 1 / fabs(x) : fabs(x);
  for (int n = 0; n < 2; ++n) tangent /= 1 + sqrt(1 + tangent * tangent);  // halves the angle
  const double angle = 4 * labkit_math::odd_series(tangent, -tangent * tangent);
  return copysign(fabs(x) > 1 ? labkit_math::kPi / 2 - angle : angle, x);
}
LABKIT_DEVICE double atan2(double y, double x) {
  const double slope = y == 0 && x == 0 ? 0 : isinf(y) && isinf(x) ? 1 : fabs(y / x);
  return copysign(signbit(x) ? labkit_math::kPi - atan(slope) : atan(slope), y);
}
LABKIT_DEVICE double asin(double x) { return atan2(x, sqrt((1 - x) * (1 + x))); }
LABKIT_DEVICE double acos(double x) { return atan2(sqrt((1 - x) * (1 + x)), x); }
LABKIT_DEVICE double sinh(double x) { return (expm1(x) - expm1(-x)) / 2; }
LABKIT_DEVICE double cosh(double x) { return (exp(x) + exp(-x)) / 2; }
LABKIT_DEVICE double tanh(double x) {
  const double less_one = expm1(-2 * fabs(x));
  return copysign(less_one / (less_one + 2), x);
}

namespace labkit_math {

// A series for x below 2, and a continued fraction of the complement from there on.
LABKIT_DEVICE double near_erf(double x) {
  double sum = 1;
#pragma nounroll
  for (int n = 65; n > 1; n -= 2) sum = 1 + sum * 2 * x * x / n;
  return 2 / kRootOfPi * x * sum * exp(-x * x);
}
LABKIT_DEVICE double far_erfc(double x) {
  double fraction = x;
#pragma nounroll
  for (int n = 60; n > 0; --n) fraction = x + n / (2 * fraction);
  return exp(-x * x) / (kRootOfPi * fraction);
}

}  // namespace labkit_math

LABKIT_DEVICE double erf(double x) {
  return fabs(x) < 2 ? labkit_math::near_erf(x) : copysign(1 - labkit_math::far_erfc(fabs(x)), x);
}
LABKIT_DEVICE double erfc(double x) { return x < 2 ? 1 - erf(x) : labkit_math::far_erfc(x); }

// These are common in kernels, and have an instruction, which the simulator computes exactly.
LABKIT_DEVICE float exp2f(float x) { return __nvvm_ex2_approx_f(x); }
LABKIT_DEVICE float log2f(float x) { return __log2f(x); }
LABKIT_DEVICE float logf(float x) { return __logf(x); }
LABKIT_DEVICE float expf(float x) {
  const double power = x * (1 / labkit_math::kLn2);
  const float most = power, rough = exp2f(most);
  return isfinite(most) ? rough * (1 + (power - most) * labkit_math::kLn2) : rough;
}
LABKIT_OVERLOADS_1(exp2) LABKIT_OVERLOADS_1(log2) LABKIT_OVERLOADS_1(log) LABKIT_OVERLOADS_1(exp)

LABKIT_BY_DOUBLE_1(expm1) LABKIT_BY_DOUBLE_1(exp10) LABKIT_BY_DOUBLE_1(log10)
LABKIT_BY_DOUBLE_1(log1p) LABKIT_BY_DOUBLE_1(cbrt) LABKIT_BY_DOUBLE_1(erf) LABKIT_BY_DOUBLE_1(erfc)
LABKIT_BY_DOUBLE_1(sin) LABKIT_BY_DOUBLE_1(cos) LABKIT_BY_DOUBLE_1(tan)
LABKIT_BY_DOUBLE_1(asin) LABKIT_BY_DOUBLE_1(acos) LABKIT_BY_DOUBLE_1(atan)
LABKIT_BY_DOUBLE_1(sinh) LABKIT_BY_DOUBLE_1(cosh) LABKIT_BY_DOUBLE_1(tanh)
LABKIT_BY_DOUBLE_2(pow) LABKIT_BY_DOUBLE_2(hypot) LABKIT_BY_DOUBLE_2(fmod) LABKIT_BY_DOUBLE_2(atan2)
LABKIT_DEVICE float pow(float base, int power) { return powf(base, power); }
LABKIT_DEVICE void sincos(double x, double* s, double* c) { *s = sin(x), *c = cos(x); }
LABKIT_DEVICE void sincosf(float x, float* s, float* c) { *s = sinf(x), *c = cosf(x); }
