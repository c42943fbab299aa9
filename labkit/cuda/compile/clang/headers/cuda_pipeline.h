// Stands in for CUDA's header: cp.async, as three functions.
#pragma once

#define LABKIT_COPY_OF(level, bytes)                                                   \
  if (__bytes == bytes)                                                                \
    asm volatile("cp.async." level ".shared.global [%0], [%1], " #bytes ", %2;"        \
                 ::"r"(unsigned(__cvta_generic_to_shared(__to))), "l"(__from),         \
                 "r"(unsigned(bytes - __zeros)) : "memory");
LABKIT_DEVICE void __pipeline_memcpy_async(void* __to, const void* __from, size_t __bytes,
                                           size_t __zeros = 0) {
  LABKIT_COPY_OF("ca", 4) else LABKIT_COPY_OF("ca", 8) else LABKIT_COPY_OF("cg", 16) else __trap();
}

LABKIT_DEVICE void __pipeline_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// The instruction takes only a constant.
template <int __Most = 8>
LABKIT_DEVICE void __pipeline_wait_prior(size_t __groups) {
  if constexpr (__Most > 0) {
    if (__groups < __Most) return __pipeline_wait_prior<__Most - 1>(__groups);
  }
  asm volatile("cp.async.wait_group %0;" ::"n"(__Most) : "memory");
}
