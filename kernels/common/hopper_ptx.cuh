// Hopper's asynchronous machinery: barriers in shared memory, clusters, and the TMA copy engine.
#pragma once
#include "common/types.cuh"

// Made on the host: where a matrix is, its shape, and the box that one copy moves.
struct alignas(64) TensorMap {
  uint8_t opaque[128];
};

// True in one lane of a whole warp. Unlike a test of the lane's number, it shows the compiler that
// the lane is alone, which makes each of its TMA instructions cheaper.
__device__ inline bool is_elected() {
  int elected;
  asm volatile("{ .reg .pred it; elect.sync _|it, 0xffffffff; selp.b32 %0, 1, 0, it; }"
               : "=r"(elected));
  return elected;
}

// ---- Clusters: neighbouring blocks that can reach each other's shared memory.

__device__ inline int rank_in_cluster() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// Waits for the whole cluster, and shows it the barriers that this thread has set up.
__device__ inline void sync_cluster() {
  asm volatile("fence.mbarrier_init.release.cluster;\n"
               "barrier.cluster.arrive.relaxed;\n"
               "barrier.cluster.wait;"
               :
               :
               : "memory");
}

// The same in two halves, for a kernel that has work to do before it needs its neighbours.
__device__ inline void arrive_in_cluster() {
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed;" ::: "memory");
}

__device__ inline void wait_for_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// ---- A barrier's phase ends when all expected arrivals, and all announced bytes, are in.

// For the threads of one block.
struct Barrier {
  uint64_t state;

  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
                 :
                 : "r"(shared_address(this)), "r"(arrivals)
                 : "memory");
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  // Waits for the end of the latest phase whose number has this parity.
  __device__ void wait(int parity) {
    asm volatile("{ .reg .pred over;\n"
                 "  again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;\n"
                 "  @!over bra again; }"
                 :
                 : "r"(shared_address(this)), "r"(parity)
                 : "memory");
  }

  // Whether `wait` would return at once. If so, it need not be called.
  __device__ bool is_over(int parity) {
    int over;
    asm volatile("{ .reg .pred over;\n"
                 "  mbarrier.test_wait.parity.shared::cta.b64 over, [%1], %2;\n"
                 "  selp.b32 %0, 1, 0, over; }"
                 : "=r"(over)
                 : "r"(shared_address(this)), "r"(parity)
                 : "memory");
    return over;
  }
};

// For one that other blocks signal too. PTX promises nothing between blocks unless both sides name
// the cluster as their scope. Arrivals are relaxed, so they vouch for none of the thread's writes:
// a release at this scope would wait for global memory.
struct ClusterBarrier : Barrier {
  // Announces bytes that TMA will bring. They may begin to land before this.
  __device__ void arrive_and_expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.relaxed.cluster.shared::cta.b64 _, [%0], %1;"
                 :
                 : "r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }

  // Arrives at this barrier's twin in block `rank` of the cluster.
  __device__ void arrive_in_block(int rank) {
    asm volatile("{ .reg .b32 twin;\n"
                 "  mapa.shared::cluster.u32 twin, %0, %1;\n"
                 "  mbarrier.arrive.relaxed.cluster.shared::cluster.b64 _, [twin]; }"
                 :
                 : "r"(shared_address(this)), "r"(rank)
                 : "memory");
  }

  __device__ void wait(int parity) {
    asm volatile("{ .reg .pred over;\n"
                 "  again: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64\n"
                 "      over, [%0], %1;\n"
                 "  @!over bra again; }"
                 :
                 : "r"(shared_address(this)), "r"(parity)
                 : "memory");
  }

  __device__ bool is_over(int parity) {
    int over;
    asm volatile("{ .reg .pred over;\n"
                 "  mbarrier.test_wait.parity.acquire.cluster.shared::cta.b64 over, [%1], %2;\n"
                 "  selp.b32 %0, 1, 0, over; }"
                 : "=r"(over)
                 : "r"(shared_address(this)), "r"(parity)
                 : "memory");
    return over;
  }
};

// Stores to the twin of `target` in block `rank`, where the twin of `landed` counts the bytes.
__device__ inline void store_in_block(int rank, float4* target, float4 four,
                                      ClusterBarrier& landed) {
  asm volatile("{ .reg .b32 target, landed;\n"
               "  mapa.shared::cluster.u32 target, %0, %2;\n"
               "  mapa.shared::cluster.u32 landed, %1, %2;\n"
               "  st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32\n"
               "      [target], {%3, %4, %5, %6}, [landed]; }"
               :
               : "r"(shared_address(target)), "r"(shared_address(&landed)), "r"(rank), "f"(four.x),
                 "f"(four.y), "f"(four.z), "f"(four.w)
               : "memory");
}

// TMA and wgmma reach shared memory by a path of their own. This shows them ordinary writes.
__device__ inline void publish_shared_writes() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// ---- TMA. One thread moves a whole box. Outside the matrix it reads zeros and writes nothing.

__device__ inline void tma_prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

__device__ inline void tma_load(void* target, const TensorMap& map, int row, int col,
                                ClusterBarrier& landed) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[%0], [%1, {%2, %3}], [%4];"
               :
               : "r"(shared_address(target)), "l"(&map), "r"(col), "r"(row),
                 "r"(shared_address(&landed))
               : "memory");
}

// A plain run of bytes needs no map. Its ends must lie on 16-byte boundaries.
__device__ inline void tma_load_bytes(void* target, const void* source, int bytes,
                                      ClusterBarrier& landed) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[%0], [%1], %2, [%3];"
               :
               : "r"(shared_address(target)), "l"(source), "r"(bytes), "r"(shared_address(&landed))
               : "memory");
}

// One read from L2 lands at the same place, and on the same barrier, in each block of `blocks`.
__device__ inline void tma_multicast(void* target, const TensorMap& map, int row, int col,
                                     ClusterBarrier& landed, uint16_t blocks) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
               ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;"
               :
               : "r"(shared_address(target)), "l"(&map), "r"(col), "r"(row),
                 "r"(shared_address(&landed)), "h"(blocks)
               : "memory");
}

// The box may not start before the matrix. (That it may not end past it is a rule of im2col mode.)
// Results are not read again, so the L2 cache is told to give them up before the operands.
__device__ inline void tma_store(const TensorMap& map, int row, int col, const void* source) {
  asm volatile("{ .reg .b64 policy;\n"
               "  createpolicy.fractional.L2::evict_first.b64 policy, 1.0;\n"
               "  cp.async.bulk.tensor.2d.global.shared::cta.bulk_group.L2::cache_hint "
               "[%0, {%1, %2}], [%3], policy;\n"
               "  cp.async.bulk.commit_group; }"
               :
               : "l"(&map), "r"(col), "r"(row), "r"(shared_address(source))
               : "memory");
}

// Waits until this thread's stores have read their source, which may then be reused.
__device__ inline void wait_for_tma_stores() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// ---- A kernel launched with `early` starts while the one before it still runs.

__device__ inline void let_next_kernel_start() {
  asm volatile("griddepcontrol.launch_dependents;");
}

// Returns once the kernel before has ended and its writes can be seen.
__device__ inline void wait_for_previous_kernel() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
}

// ---- A warpgroup (four warps) can hand registers over to the others in its block.

template <int Registers>
__device__ inline void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
__device__ inline void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}
