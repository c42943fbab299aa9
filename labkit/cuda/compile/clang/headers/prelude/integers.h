// The integer intrinsics.

// A function that is one PTX instruction. Each type comes with the constraint for its registers.
#define LABKIT_PTX_1(R, out, name, instruction, A, in) \
  LABKIT_DEVICE R name(A a) {                          \
    R r;                                               \
    asm(instruction " %0, %1;" : "=" out(r) : in(a));  \
    return r;                                          \
  }
#define LABKIT_PTX_2(T, in, name, instruction)                   \
  LABKIT_DEVICE T name(T a, T b) {                               \
    T r;                                                         \
    asm(instruction " %0, %1, %2;" : "=" in(r) : in(a), in(b));  \
    return r;                                                    \
  }
#define LABKIT_PTX_3(T, in, name, instruction)                              \
  LABKIT_DEVICE T name(T a, T b, T c) {                                     \
    T r;                                                                    \
    asm(instruction " %0, %1, %2, %3;" : "=" in(r) : in(a), in(b), in(c));  \
    return r;                                                               \
  }

LABKIT_DEVICE int __popc(unsigned x) { return __builtin_popcount(x); }
LABKIT_DEVICE int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
LABKIT_DEVICE int __clz(int x) { return __builtin_clzg(unsigned(x), 32); }
LABKIT_DEVICE int __clzll(long long x) { return __builtin_clzg((unsigned long long)x, 64); }
LABKIT_DEVICE int __ffs(int x) { return __builtin_ffs(x); }
LABKIT_DEVICE int __ffsll(long long x) { return __builtin_ffsll(x); }
LABKIT_DEVICE unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
LABKIT_DEVICE unsigned long long __brevll(unsigned long long x) {
  return __builtin_bitreverse64(x);
}
// Unlike the instruction, the intrinsic ignores the top bit of each selector.
LABKIT_DEVICE unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  return __nvvm_prmt(low, high, selectors & 0x7777);
}
LABKIT_PTX_3(unsigned, "r", __funnelshift_l, "shf.l.wrap.b32")
LABKIT_PTX_3(unsigned, "r", __funnelshift_lc, "shf.l.clamp.b32")
LABKIT_PTX_3(unsigned, "r", __funnelshift_r, "shf.r.wrap.b32")
LABKIT_PTX_3(unsigned, "r", __funnelshift_rc, "shf.r.clamp.b32")
LABKIT_PTX_3(unsigned, "r", __fns, "fns.b32")
LABKIT_PTX_2(int, "r", __mul24, "mul24.lo.s32")
LABKIT_PTX_2(unsigned, "r", __umul24, "mul24.lo.u32")
LABKIT_PTX_2(int, "r", __mulhi, "mul.hi.s32")
LABKIT_PTX_2(unsigned, "r", __umulhi, "mul.hi.u32")
LABKIT_PTX_2(long long, "l", __mul64hi, "mul.hi.s64")
LABKIT_PTX_2(unsigned long long, "l", __umul64hi, "mul.hi.u64")
LABKIT_PTX_3(int, "r", __sad, "sad.s32")
LABKIT_PTX_3(unsigned, "r", __usad, "sad.u32")
LABKIT_DEVICE int __hadd(int a, int b) { return (a + (long long)b) >> 1; }
LABKIT_DEVICE int __rhadd(int a, int b) { return (a + (long long)b + 1) >> 1; }

#define LABKIT_DOT_PRODUCTS(T, Bytes, types)                                   \
  LABKIT_PTX_3(T, "r", __dp4a, "dp4a" types)                                   \
  LABKIT_PTX_3(T, "r", __dp2a_lo, "dp2a.lo" types)                             \
  LABKIT_PTX_3(T, "r", __dp2a_hi, "dp2a.hi" types)                             \
  LABKIT_DEVICE T __dp4a(Bytes a, Bytes b, T c) {                              \
    return __dp4a(__builtin_bit_cast(T, a), __builtin_bit_cast(T, b), c);      \
  }
LABKIT_DOT_PRODUCTS(int, char4, ".s32.s32")
LABKIT_DOT_PRODUCTS(unsigned, uchar4, ".u32.u32")

// The same formula for each byte, or each half, of two words. A comparison sets all of its bits.
#define LABKIT_EACH_PART(name, Part, formula)                            \
  LABKIT_DEVICE unsigned name(unsigned first, unsigned second) {         \
    constexpr int bits = 8 * sizeof(Part), mask = (1 << bits) - 1;       \
    constexpr int least = (Part)-1 < 0 ? -(mask + 1) / 2 : 0;            \
    [[maybe_unused]] constexpr int most = least + mask;                  \
    unsigned result = 0;                                                 \
    for (int at = 0; at < 32; at += bits) {                              \
      const int a = (Part)(first >> at), b = (Part)(second >> at);       \
      result |= unsigned((formula) & mask) << at;                        \
    }                                                                    \
    return result;                                                       \
  }
#define LABKIT_SIMD(name, sign, formula) \
  LABKIT_EACH_PART(name##4, sign char, formula) LABKIT_EACH_PART(name##2, sign short, formula)
#define LABKIT_SIMD_OF_EITHER_SIGN(name, end, formula) \
  LABKIT_SIMD(name##s##end, signed, formula) LABKIT_SIMD(name##u##end, unsigned, formula)
LABKIT_SIMD(__vadd, unsigned, a + b)
LABKIT_SIMD(__vsub, unsigned, a - b)
LABKIT_SIMD(__vcmpeq, unsigned, -(a == b))
LABKIT_SIMD(__vcmpne, unsigned, -(a != b))
LABKIT_SIMD_OF_EITHER_SIGN(__vadd, s, a + b < least ? least : a + b > most ? most : a + b)
LABKIT_SIMD_OF_EITHER_SIGN(__vsub, s, a - b < least ? least : a - b > most ? most : a - b)
LABKIT_SIMD_OF_EITHER_SIGN(__vmin, , a < b ? a : b)
LABKIT_SIMD_OF_EITHER_SIGN(__vmax, , a > b ? a : b)
LABKIT_SIMD_OF_EITHER_SIGN(__vabsdiff, , a > b ? a - b : b - a)
LABKIT_SIMD_OF_EITHER_SIGN(__vcmpgt, , -(a > b))
LABKIT_SIMD_OF_EITHER_SIGN(__vcmplt, , -(a < b))

// Where the signs differ, both count as unsigned.
#define LABKIT_EXTREMES(R, A, B)                                       \
  LABKIT_ANYWHERE R min(A a, B b) { return (R)a < (R)b ? (R)a : (R)b; } \
  LABKIT_ANYWHERE R max(A a, B b) { return (R)a > (R)b ? (R)a : (R)b; }
#define LABKIT_INTEGER_FUNCTIONS(T)                                                  \
  LABKIT_EXTREMES(T, T, T) LABKIT_EXTREMES(unsigned T, unsigned T, unsigned T)       \
  LABKIT_EXTREMES(unsigned T, T, unsigned T) LABKIT_EXTREMES(unsigned T, unsigned T, T) \
  LABKIT_DEVICE T abs(T x) { return x < 0 ? 0 - (unsigned T)x : x; }
LABKIT_INTEGER_FUNCTIONS(int)
LABKIT_INTEGER_FUNCTIONS(long)
LABKIT_INTEGER_FUNCTIONS(long long)
LABKIT_DEVICE unsigned umin(unsigned a, unsigned b) { return min(a, b); }
LABKIT_DEVICE unsigned umax(unsigned a, unsigned b) { return max(a, b); }
LABKIT_DEVICE long labs(long x) { return abs(x); }
LABKIT_DEVICE long long llabs(long long x) { return abs(x); }
