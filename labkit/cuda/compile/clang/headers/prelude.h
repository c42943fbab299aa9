// What NVIDIA's compiler declares before a source's first line, for a clang that has no CUDA.
// Parameters and locals need no reserved names: a user's macros are defined after all this.
#pragma once
#pragma clang system_header

#define __CUDACC__ 1
#define __CUDACC_VER_MAJOR__ 12  // the last whose PTX this clang writes
#define __CUDACC_VER_MINOR__ 5

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __DEVICE__ __host__ __device__  // see dialect.py
#define __managed__ __device__
#define __forceinline__ __inline__ __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define __maxnreg__(registers)

// This clang lacks these two attributes, though its back end has them. See llvm.py.
#define __grid_constant__ __attribute__((annotate("grid_constant")))
#define __cluster_dims__(...) __attribute__((annotate("cluster_dims", ##__VA_ARGS__)))

// With no lines of its own, such a function's instructions count as its caller's line.
#define LABKIT_INLINE __inline__ __attribute__((always_inline, nodebug))
#define LABKIT_DEVICE __device__ LABKIT_INLINE
#define LABKIT_ANYWHERE __host__ __device__ LABKIT_INLINE

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
#define NULL __null

// NVIDIA's compiler takes `alignas` anywhere among the specifiers, as in `__shared__ alignas(16)`.
template <size_t Bytes> constexpr size_t labkit_alignment() { return Bytes; }
template <class T> constexpr size_t labkit_alignment() { return alignof(T); }
#define alignas(...) __align__(labkit_alignment<__VA_ARGS__>())

#include "prelude/vectors.h"
#include "prelude/threads.h"
#include "prelude/memory.h"
#include "prelude/integers.h"
#include "prelude/floats.h"
#include "prelude/functions.h"
#include "prelude/runtime.h"

extern "C" __device__ void* malloc(size_t bytes) noexcept;
extern "C" __device__ void free(void* memory) noexcept;
extern "C" __device__ int printf(const char* format, ...);
extern "C" __device__ int vprintf(const char* format, const char* values);
extern "C" __device__ void __assertfail(const char* condition, const char* file, unsigned line,
                                        const char* function, size_t char_bytes);
// What the C library's `assert` calls.
LABKIT_DEVICE void __assert_fail(const char* condition, const char* file, unsigned line,
                                 const char* function) {
  __assertfail(condition, file, line, function, 1);
}
