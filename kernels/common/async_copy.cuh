// cp.async, from sm_80 on.
#pragma once
#include "common/types.cuh"

// Starts a 16-byte copy from global to shared memory that uses no registers on the way.
// Of the 16 bytes only `source_bytes` are read; the rest become zeros.
__device__ inline void copy_async(uint4* target, const uint4* source, int source_bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(shared_address(target)), "l"(source), "r"(source_bytes)
               : "memory");
}

__device__ inline void close_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int Pending>
__device__ inline void wait_for_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}
