// A 16-bit float and a pair of them. cuda_fp16.h and cuda_bf16.h each include this, after defining:
//   LABKIT_ONE, LABKIT_TWO   the two structs
//   LABKIT_WORD              what functions call the type, as in __float2half
//   LABKIT_PTX               what PTX calls it
//   LABKIT_ONE_BITS          the bits of 1.0
//   LABKIT_WIDENED(bits)     the same value as a float
#ifndef LABKIT_JOIN
#define LABKIT_JOIN_NOW(a, b, c, d, e) a##b##c##d##e
#define LABKIT_JOIN(a, b, c, d, e) LABKIT_JOIN_NOW(a, b, c, d, e)
#define LABKIT_NAME(before, after) LABKIT_JOIN(before, LABKIT_WORD, after, , )
#define LABKIT_NAME_TWICE(before, between, after) \
  LABKIT_JOIN(before, LABKIT_WORD, between, LABKIT_WORD, after)
#define LABKIT_RAW(type) LABKIT_JOIN(type, _raw, , , )
#endif

struct LABKIT_RAW(LABKIT_ONE) { unsigned short x; };
struct __align__(4) LABKIT_RAW(LABKIT_TWO) { unsigned short x, y; };

// Host code never runs, so it may call these too, though they are PTX.
struct LABKIT_ONE {
  unsigned short __x;

  LABKIT_ONE() = default;
  LABKIT_ANYWHERE constexpr LABKIT_ONE(LABKIT_RAW(LABKIT_ONE) __raw) : __x(__raw.x) {}
  LABKIT_ANYWHERE LABKIT_ONE(float __v) {
    asm("cvt.rn." LABKIT_PTX ".f32 %0, %1;" : "=h"(__x) : "f"(__v));
  }
  template <class __T, labkit_only_if<__is_arithmetic(__T)> = 0>
  LABKIT_ANYWHERE LABKIT_ONE(__T __v) : LABKIT_ONE(labkit_sticky_float(__v)) {}
  LABKIT_ANYWHERE operator LABKIT_RAW(LABKIT_ONE)() const { return {__x}; }
  LABKIT_ANYWHERE operator float() const { return LABKIT_WIDENED(__x); }
};

struct __align__(4) LABKIT_TWO {
  LABKIT_ONE x, y;

  LABKIT_TWO() = default;
  LABKIT_ANYWHERE constexpr LABKIT_TWO(LABKIT_ONE __low, LABKIT_ONE __high) : x(__low), y(__high) {}
  LABKIT_ANYWHERE LABKIT_TWO(LABKIT_RAW(LABKIT_TWO) __raw) { x.__x = __raw.x, y.__x = __raw.y; }
  LABKIT_ANYWHERE operator LABKIT_RAW(LABKIT_TWO)() const { return {x.__x, y.__x}; }
};

// The user's macros are already defined, so from here on the names of parameters are reserved ones.
#define LABKIT_1(R, name, A, result) LABKIT_ANYWHERE R name(A __a) { return result; }
#define LABKIT_2(R, name, A, result) LABKIT_ANYWHERE R name(A __a, A __b) { return result; }
#define LABKIT_H LABKIT_ONE
#define LABKIT_P LABKIT_TWO

LABKIT_1(LABKIT_H, LABKIT_NAME(__ushort_as_, ), unsigned short, __builtin_bit_cast(LABKIT_H, __a))
LABKIT_1(LABKIT_H, LABKIT_NAME(__short_as_, ), short, __builtin_bit_cast(LABKIT_H, __a))
LABKIT_1(unsigned short, LABKIT_NAME(__, _as_ushort), LABKIT_H, __a.__x)
LABKIT_1(short, LABKIT_NAME(__, _as_short), LABKIT_H, __a.__x)
LABKIT_1(float, LABKIT_NAME(__, 2float), LABKIT_H, __a)
LABKIT_1(LABKIT_H, LABKIT_NAME(__float2, ), float, __a)
LABKIT_1(LABKIT_H, LABKIT_NAME(__float2, _rn), float, __a)
LABKIT_1(LABKIT_H, LABKIT_NAME(__double2, ), double, __a)
LABKIT_ANYWHERE LABKIT_H LABKIT_NAME(__float2, _rz)(float __a) {
  LABKIT_H __r;
  asm("cvt.rz." LABKIT_PTX ".f32 %0, %1;" : "=h"(__r.__x) : "f"(__a));
  return __r;
}
#define LABKIT_WITH_INTEGERS(I, word, as)                                         \
  LABKIT_1(LABKIT_H, LABKIT_NAME(__##word##2, _rn), I, __a)                       \
  LABKIT_1(I, LABKIT_NAME(__, 2##word##_rn), LABKIT_H, __float2##as##_rn(__a))    \
  LABKIT_1(I, LABKIT_NAME(__, 2##word##_rz), LABKIT_H, __float2##as##_rz(__a))    \
  LABKIT_1(I, LABKIT_NAME(__, 2##word##_ru), LABKIT_H, __float2##as##_ru(__a))    \
  LABKIT_1(I, LABKIT_NAME(__, 2##word##_rd), LABKIT_H, __float2##as##_rd(__a))
LABKIT_WITH_INTEGERS(int, int, int)
LABKIT_WITH_INTEGERS(unsigned, uint, uint)
LABKIT_1(LABKIT_H, LABKIT_NAME(__short2, _rn), short, __a)
LABKIT_1(LABKIT_H, LABKIT_NAME(__ushort2, _rn), unsigned short, __a)

LABKIT_2(LABKIT_P, LABKIT_NAME(make_, 2), LABKIT_H, LABKIT_P(__a, __b))
LABKIT_2(LABKIT_P, LABKIT_NAME(__halves2, 2), LABKIT_H, LABKIT_P(__a, __b))
LABKIT_2(LABKIT_P, LABKIT_NAME(__floats2, 2_rn), float, LABKIT_P(__a, __b))
LABKIT_2(LABKIT_P, LABKIT_NAME(__lows2, 2), LABKIT_P, LABKIT_P(__a.x, __b.x))
LABKIT_2(LABKIT_P, LABKIT_NAME(__highs2, 2), LABKIT_P, LABKIT_P(__a.y, __b.y))
LABKIT_1(LABKIT_P, LABKIT_NAME(__float2, 2_rn), float, LABKIT_P(__a, __a))
LABKIT_1(LABKIT_P, LABKIT_NAME(__float22, 2_rn), float2, LABKIT_P(__a.x, __a.y))
LABKIT_1(LABKIT_P, LABKIT_NAME_TWICE(__, 2, 2), LABKIT_H, LABKIT_P(__a, __a))
LABKIT_1(LABKIT_P, LABKIT_NAME(__low2, 2), LABKIT_P, LABKIT_P(__a.x, __a.x))
LABKIT_1(LABKIT_P, LABKIT_NAME(__high2, 2), LABKIT_P, LABKIT_P(__a.y, __a.y))
LABKIT_1(LABKIT_P, __lowhigh2highlow, LABKIT_P, LABKIT_P(__a.y, __a.x))
LABKIT_1(float2, LABKIT_NAME(__, 22float2), LABKIT_P, make_float2(__a.x, __a.y))
LABKIT_1(LABKIT_H, LABKIT_NAME(__low2, ), LABKIT_P, __a.x)
LABKIT_1(LABKIT_H, LABKIT_NAME(__high2, ), LABKIT_P, __a.y)
LABKIT_1(float, __low2float, LABKIT_P, __a.x)
LABKIT_1(float, __high2float, LABKIT_P, __a.y)

// Sums and products are each one fused multiply-add, since sm_89 has no other for bfloat16.
#define LABKIT_ARITHMETIC(T, n, Bits, in, type, twice)                                           \
  LABKIT_ANYWHERE T __hfma##n(T __a, T __b, T __c) {                                             \
    Bits __r;                                                                                    \
    asm("fma.rn." type " %0, %1, %2, %3;" : "=" in(__r)                                          \
        : in(__builtin_bit_cast(Bits, __a)), in(__builtin_bit_cast(Bits, __b)),                  \
          in(__builtin_bit_cast(Bits, __c)));                                                    \
    return __builtin_bit_cast(T, __r);                                                           \
  }                                                                                              \
  LABKIT_1(T, __hneg##n, T, LABKIT_BITS(T, Bits, __builtin_bit_cast(Bits, __a) ^ 0x8000 * twice)) \
  LABKIT_1(T, __habs##n, T, LABKIT_BITS(T, Bits, __builtin_bit_cast(Bits, __a) & 0x7fff * twice)) \
  LABKIT_2(T, __hadd##n, T, __hfma##n(__a, LABKIT_BITS(T, Bits, LABKIT_ONE_BITS * twice), __b))  \
  LABKIT_2(T, __hmul##n, T, __hfma##n(__a, __b, LABKIT_BITS(T, Bits, 0x8000 * twice)))           \
  LABKIT_2(T, __hsub##n, T, __hadd##n(__a, __hneg##n(__b)))                                      \
  LABKIT_2(T, __hadd##n##_rn, T, __hadd##n(__a, __b))                                            \
  LABKIT_2(T, __hsub##n##_rn, T, __hsub##n(__a, __b))                                            \
  LABKIT_2(T, __hmul##n##_rn, T, __hmul##n(__a, __b))
#define LABKIT_BITS(T, Bits, value) __builtin_bit_cast(T, static_cast<Bits>(value))
LABKIT_ARITHMETIC(LABKIT_H, , unsigned short, "h", LABKIT_PTX, 1u)
LABKIT_ARITHMETIC(LABKIT_P, 2, unsigned, "r", LABKIT_PTX "x2", 0x10001u)

// A float has over twice the bits, so a result that is rounded to it first still rounds right.
#define LABKIT_BY_FLOAT_1(one, two, function)             \
  LABKIT_1(LABKIT_H, one, LABKIT_H, function(float(__a))) \
  LABKIT_1(LABKIT_P, two, LABKIT_P, LABKIT_P(one(__a.x), one(__a.y)))
#define LABKIT_BY_FLOAT_2(one, two, function)                         \
  LABKIT_2(LABKIT_H, one, LABKIT_H, function(float(__a), float(__b))) \
  LABKIT_2(LABKIT_P, two, LABKIT_P, LABKIT_P(one(__a.x, __b.x), one(__a.y, __b.y)))
#define LABKIT_FUNCTION(name) LABKIT_BY_FLOAT_1(h##name, h2##name, name##f)
LABKIT_BY_FLOAT_2(__hdiv, __h2div, fdividef)
LABKIT_BY_FLOAT_2(__hmin, __hmin2, fminf)
LABKIT_BY_FLOAT_2(__hmax, __hmax2, fmaxf)
LABKIT_BY_FLOAT_1(hrcp, h2rcp, __frcp_rn)
LABKIT_FUNCTION(sqrt) LABKIT_FUNCTION(rsqrt) LABKIT_FUNCTION(sin) LABKIT_FUNCTION(cos)
LABKIT_FUNCTION(exp) LABKIT_FUNCTION(exp2) LABKIT_FUNCTION(log) LABKIT_FUNCTION(log2)
LABKIT_FUNCTION(floor) LABKIT_FUNCTION(ceil) LABKIT_FUNCTION(rint) LABKIT_FUNCTION(trunc)
LABKIT_FUNCTION(tanh)
LABKIT_1(bool, __hisnan, LABKIT_H, isnan(float(__a)))
LABKIT_1(int, __hisinf, LABKIT_H, isinf(float(__a)) ? (float(__a) < 0 ? -1 : 1) : 0)

#define LABKIT_COMPARISON(name, sign, holds)                                                      \
  LABKIT_2(bool, __h##name, LABKIT_H, holds)                                                      \
  LABKIT_2(bool, operator sign, const LABKIT_H&, float(__a) sign float(__b))                      \
  LABKIT_2(bool, __hb##name##2, LABKIT_P, __h##name(__a.x, __b.x) && __h##name(__a.y, __b.y))     \
  LABKIT_2(LABKIT_P, __h##name##2, LABKIT_P,                                                      \
           LABKIT_P(float(__h##name(__a.x, __b.x)), float(__h##name(__a.y, __b.y))))
#define LABKIT_ORDERED(name, sign) LABKIT_COMPARISON(name, sign, float(__a) sign float(__b))
LABKIT_ORDERED(eq, ==) LABKIT_ORDERED(lt, <) LABKIT_ORDERED(le, <=)
LABKIT_ORDERED(gt, >) LABKIT_ORDERED(ge, >=)
LABKIT_COMPARISON(ne, !=, __hlt(__a, __b) || __hgt(__a, __b))

#define LABKIT_OPERATOR(T, sign, function)                   \
  LABKIT_2(T, operator sign, const T&, function(__a, __b))   \
  LABKIT_ANYWHERE T& operator sign##=(T& __a, const T& __b) { return __a = function(__a, __b); }
#define LABKIT_OPERATORS(T, n, divide)                                 \
  LABKIT_OPERATOR(T, +, __hadd##n) LABKIT_OPERATOR(T, -, __hsub##n)    \
  LABKIT_OPERATOR(T, *, __hmul##n) LABKIT_OPERATOR(T, /, divide)       \
  LABKIT_1(T, operator-, const T&, __hneg##n(__a))
LABKIT_OPERATORS(LABKIT_H, , __hdiv)
LABKIT_OPERATORS(LABKIT_P, 2, __h2div)

#define LABKIT_ATOMIC_ADD(T, Bits, in, type)                                               \
  LABKIT_DEVICE T atomicAdd(T* __address, T __a) {                                         \
    Bits __old;                                                                            \
    asm volatile("atom.add.noftz." type " %0, [%1], %2;" : "=" in(__old)                   \
                 : "l"(__address), in(__builtin_bit_cast(Bits, __a)) : "memory");          \
    return __builtin_bit_cast(T, __old);                                                   \
  }
LABKIT_ATOMIC_ADD(LABKIT_H, unsigned short, "h", LABKIT_PTX)
LABKIT_ATOMIC_ADD(LABKIT_P, unsigned, "r", LABKIT_PTX "x2")
LABKIT_SHUFFLES(LABKIT_H)
LABKIT_SHUFFLES(LABKIT_P)

#undef LABKIT_ONE
#undef LABKIT_TWO
#undef LABKIT_WORD
#undef LABKIT_PTX
#undef LABKIT_ONE_BITS
#undef LABKIT_WIDENED
