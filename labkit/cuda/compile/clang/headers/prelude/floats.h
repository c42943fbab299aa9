// The floating-point intrinsics: bit casts, conversions, and arithmetic in a stated rounding.

#define LABKIT_BIT_CAST(To, name, From) \
  LABKIT_DEVICE To name(From x) { return __builtin_bit_cast(To, x); }
LABKIT_BIT_CAST(int, __float_as_int, float)
LABKIT_BIT_CAST(unsigned, __float_as_uint, float)
LABKIT_BIT_CAST(float, __int_as_float, int)
LABKIT_BIT_CAST(float, __uint_as_float, unsigned)
LABKIT_BIT_CAST(long long, __double_as_longlong, double)
LABKIT_BIT_CAST(double, __longlong_as_double, long long)
LABKIT_DEVICE int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
LABKIT_DEVICE int __double2loint(double x) { return __double_as_longlong(x); }
LABKIT_DEVICE double __hiloint2double(int high, int low) {
  return __longlong_as_double((unsigned long long)high << 32 | unsigned(low));
}

// Calls `define` with CUDA's suffix for each rounding, and PTX's.
#define LABKIT_IN_EACH_ROUNDING(define, ...)                          \
  define(_rn, ".rn", __VA_ARGS__) define(_rz, ".rz", __VA_ARGS__)     \
  define(_ru, ".rp", __VA_ARGS__) define(_rd, ".rm", __VA_ARGS__)

#define LABKIT_CONVERSIONS(suffix, mode, F, f_type, f_in, I, i_name, i_type, i_in)            \
  LABKIT_PTX_1(I, i_in, __##F##2##i_name##suffix, "cvt" mode "i" i_type f_type, F, f_in)      \
  LABKIT_PTX_1(F, f_in, __##i_name##2##F##suffix, "cvt" mode f_type i_type, I, i_in)
#define LABKIT_ROUNDED(suffix, mode, F, letter, type, in)                           \
  LABKIT_PTX_2(F, in, __##letter##add##suffix, "add" mode type)                     \
  LABKIT_PTX_2(F, in, __##letter##sub##suffix, "sub" mode type)                     \
  LABKIT_PTX_2(F, in, __##letter##mul##suffix, "mul" mode type)                     \
  LABKIT_PTX_2(F, in, __##letter##div##suffix, "div" mode type)                     \
  LABKIT_PTX_1(F, in, __##letter##rcp##suffix, "rcp" mode type, F, in)              \
  LABKIT_PTX_1(F, in, __##letter##sqrt##suffix, "sqrt" mode type, F, in)            \
  LABKIT_CONVERSIONS(suffix, mode, F, type, in, int, int, ".s32", "r")              \
  LABKIT_CONVERSIONS(suffix, mode, F, type, in, unsigned, uint, ".u32", "r")        \
  LABKIT_CONVERSIONS(suffix, mode, F, type, in, long long, ll, ".s64", "l")         \
  LABKIT_CONVERSIONS(suffix, mode, F, type, in, unsigned long long, ull, ".u64", "l")
#define LABKIT_ROUNDED_FLOATS(suffix, mode, ...)                                    \
  LABKIT_ROUNDED(suffix, mode, float, f, ".f32", "f")                               \
  LABKIT_ROUNDED(suffix, mode, double, d, ".f64", "d")                              \
  LABKIT_PTX_3(float, "f", __fmaf##suffix, "fma" mode ".f32")                       \
  LABKIT_PTX_3(double, "d", __fma##suffix, "fma" mode ".f64")                       \
  LABKIT_PTX_1(float, "f", __double2float##suffix, "cvt" mode ".f32.f64", double, "d")
LABKIT_IN_EACH_ROUNDING(LABKIT_ROUNDED_FLOATS)

LABKIT_DEVICE float __saturatef(float x) { return __nvvm_saturate_f(x); }
LABKIT_DEVICE float __fdividef(float a, float b) { return __nvvm_div_approx_f(a, b); }
LABKIT_DEVICE float __frsqrt_rn(float x) { return 1 / __builtin_sqrt(x); }
LABKIT_DEVICE float __sinf(float x) { return __nvvm_sin_approx_f(x); }
LABKIT_DEVICE float __cosf(float x) { return __nvvm_cos_approx_f(x); }
LABKIT_DEVICE float __tanf(float x) { return __fdividef(__sinf(x), __cosf(x)); }
LABKIT_DEVICE void __sincosf(float x, float* s, float* c) { *s = __sinf(x), *c = __cosf(x); }
LABKIT_DEVICE float __log2f(float x) { return __nvvm_lg2_approx_f(x); }
LABKIT_DEVICE float __logf(float x) { return __log2f(x) * 0.693147181f; }
LABKIT_DEVICE float __log10f(float x) { return __log2f(x) * 0.301029996f; }
LABKIT_DEVICE float __expf(float x) { return __nvvm_ex2_approx_f(x * 1.44269504f); }
LABKIT_DEVICE float __exp10f(float x) { return __nvvm_ex2_approx_f(x * 3.32192809f); }
LABKIT_DEVICE float __powf(float a, float b) { return __nvvm_ex2_approx_f(b * __log2f(a)); }

LABKIT_PTX_1(float, "f", labkit_widened_half, "cvt.f32.f16", unsigned short, "h")

// A float that rounds to any shorter type as `x` itself would: its last bit says that more follow.
LABKIT_DEVICE float labkit_sticky_float(double x) {
  const float cut = __double2float_rz(x);
  return __uint_as_float(__float_as_uint(cut) | (cut != x && x == x));
}
