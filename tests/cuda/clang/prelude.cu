// Calls the prelude's functions on each thread's inputs. test_prelude.py runs it with both compilers.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#define RESULTS(...)                      \
  const long long all[] = {__VA_ARGS__};  \
  for (int i = 0; i < sizeof(all) / 8; ++i) out[64 * threadIdx.x + i] = all[i];

__global__ void integers(const unsigned* x, long long* out) {
  const unsigned a = x[threadIdx.x], b = x[(threadIdx.x + 1) % 32], c = x[(threadIdx.x + 5) % 32];
  const unsigned long long wide = (unsigned long long)a << 32 | b;
  RESULTS(__popc(a), __popcll(wide), __clz(a), __clzll(wide), __ffs(a), __ffsll(wide), __brev(a),
          __byte_perm(a, b, c), __funnelshift_l(a, b, c), __funnelshift_rc(a, b, c % 40),
          __mul24(a, b), __umulhi(a, b), __mulhi(a, b), __usad(a, b, c), __dp4a(a, b, c),
          __dp4a(int(a), int(b), int(c)), __vadd4(a, b), __vsub2(a, b), __vsubss4(a, b),
          __vaddus4(a, b), __vmaxs4(a, b), __vminu2(a, b), __vcmpeq4(a, b), __vcmpgts4(a, b),
          __vabsdiffu4(a, b), min(int(a), b), max(int(a), int(b)), __rhadd(a, b),
          __shfl_up_sync(~0u, (long long)wide, 3, 8), __shfl_sync(~0u, a, b % 32),
          __match_any_sync(~0u, a % 3), __reduce_min_sync(~0u, int(a)), __reduce_xor_sync(~0u, a))
}

__device__ long long bits(__half x) { return __hisnan(x) ? -1 : __half_as_ushort(x); }
__device__ long long bits(__nv_bfloat16 x) { return __hisnan(x) ? -1 : __bfloat16_as_ushort(x); }

__global__ void narrow_floats(const float* x, long long* out) {
  const float a = x[threadIdx.x], b = x[(threadIdx.x + 1) % 32];
  const __half p = a, q = b;
  const __nv_bfloat16 r = a, s = b;
  const __half2 two = __floats2half2_rn(a, b);
  RESULTS(bits(p), bits(p + q), bits(p - q), bits(p * q), bits(-p), bits(__hmin(p, q)), p < q,
          p != q, __hne(p, q), bits(__float2half_rz(a)), __half2int_rn(q), bits(__habs(p)),
          bits(__double2half(a * (1 + 0x1p-40))), bits(__hfma2(two, two, two).y),
          bits((two * __lowhigh2highlow(two)).x), bits(__hgt2(two, __low2half2(two)).y),
          bits(r), bits(r + s), bits(r - s), bits(r * s), bits(__hfma(r, s, s)),
          bits(__int2bfloat16_rn(__float_as_int(a))), __nv_fp8_e4m3(a).__x, __nv_fp8_e5m2(a).__x,
          __nv_fp8_e4m3(p).__x, __nv_fp8x2_e5m2(make_float2(a, b)).__x,
          __nv_cvt_float_to_fp8(a, __NV_NOSAT, __NV_E4M3),
          __nv_cvt_float_to_fp8(a, __NV_NOSAT, __NV_E5M2), bits(__half(__nv_fp8_e4m3(a))),
          __float2int_rd(a), __float2uint_ru(a), __float_as_int(__fadd_rz(a, b)),
          __float_as_int(__saturatef(a)), __float_as_int(roundf(a)))
}

template <class T>
__global__ void functions(const T* x, T* out) {
  const T a = x[threadIdx.x];
  const T all[] = {exp(a),  exp2(a), expm1(a), log(a),  log2(a), log10(a), log1p(a), cbrt(a),
                   sin(a),  cos(a),  tan(a),   asin(a), acos(a), atan(a),  sinh(a),  cosh(a),
                   tanh(a), erf(a),  erfc(a),  pow(a, T(3)), pow(a, T(0.3)), pow(T(1.5), a),
                   fmod(a, T(0.7)), atan2(a, T(-2)), hypot(a, T(3)), ldexp(a, -3)};
  for (int i = 0; i < 26; ++i) out[26 * threadIdx.x + i] = all[i];
}
