// The Hopper pipeline of all the GEMMs. It moves bytes, and does not care what they mean.
//
//   global memory --TMA--> a ring of stages in shared memory --wgmma--> registers
//                 producer                                   consumers, 64 rows each
//
// A block stays on its multiprocessor and works through many tiles, so the producer is already
// loading the next tile while the consumers finish this one.
//
// A kernel chooses five things, and `run_pipeline` does the rest:
//
//   arguments  one struct, which has the tensor maps `a_map` and `b_map`
//   scheduler  which tiles, and which part of K, a block takes next         scheduler.cuh
//   ring       a stage for each operand                                     ring.cuh
//   main loop  from stages to sums                                          main_loop.cuh
//   epilogue   from sums to results                                         results.cuh
//
// A kernel whose operands do not both come by a map overloads `prefetch_maps` and `produce`.
//
// The host asks for SHARED_BYTES, in which the kernel keeps its `Shared`: the ring, and whatever
// its main loop and epilogue need.
#pragma once
#include "common/pipeline/main_loop.cuh"
#include "common/pipeline/results.cuh"

// Asking lane 0 shows the compiler that all lanes agree, so it keeps one copy for the warp.
__device__ inline int warp_id() { return __shfl_sync(ALL_LANES, threadIdx.x / WARP_SIZE, 0); }

template <typename Arguments>
__device__ void prefetch_maps(const Arguments& args) {
#if EXACT_EDGES
  tma_prefetch_map(args.m < TILE_M ? args.a_edge_map : args.a_map);
  tma_prefetch_map(args.n < TILE_N ? args.b_edge_map : args.b_map);
#else
  tma_prefetch_map(args.a_map);
  tma_prefetch_map(args.b_map);
#endif
}

// TMA fills a box that hangs over the edge of a matrix with zeros, but takes several times as long
// for such a row as for a real one. With -DEXACT_EDGES=1 the last tiles have maps of their own,
// whose boxes end at the edge. The rest of a stage then holds anything, as do the sums outside C.
template <typename Ring, typename Scheduler, typename Arguments>
__device__ void produce(Producer<Ring> producer, const Scheduler& scheduler,
                        const Arguments& args) {
  scheduler.for_each([&](Work work) {
#if EXACT_EDGES
    const int below = max(work.tile.row + TILE_M - args.m, 0);
    const int beyond = max(work.tile.col + TILE_N - args.n, 0);
    const TensorMap& a = below ? args.a_edge_map : args.a_map;
    const TensorMap& b = beyond ? args.b_edge_map : args.b_map;
#else
    const int below = 0, beyond = 0;
    const TensorMap &a = args.a_map, &b = args.b_map;
#endif
#pragma unroll 1
    for (int step = 0; step < work.steps; ++step) {
      producer.load_step(a, b, work.tile, work.first_step + step, below + beyond);
    }
  });
  producer.wait_for_neighbours();
}

template <typename Ring, typename Scheduler, typename MainLoop, typename Epilogue>
__device__ void consume(Consumer<Ring> consumer, const Scheduler& scheduler, MainLoop& loop,
                        Epilogue& epilogue) {
  scheduler.for_each([&](Work work) {
    auto meanwhile = [&](int pause) { epilogue.meanwhile(pause); };
    loop.template multiply<Epilogue::PAUSES>(consumer, work, meanwhile);
    epilogue.take(work, loop.sums);
  });
  epilogue.finish();
}

// Gives each warp its role. Whole warpgroups consume, each with a main loop and an epilogue of its
// own, which are made from (shared, args, warp). One thread of the next produces. The last three,
// which are there only because registers move by the warpgroup, call assist(0 to 2).
template <typename MainLoop, typename Epilogue, typename Shared, typename Arguments,
          typename Scheduler, typename Assist>
__device__ void run_pipeline(Shared& shared, const Arguments& args, const Scheduler& scheduler,
                             Assist assist) {
  static_assert(sizeof(Shared) <= SHARED_BYTES, "the host must ask for all of this");
  using Ring = decltype(shared.ring);
  if (threadIdx.x == 0) prefetch_maps(args);
  shared.ring.set_up();

  const int warp = warp_id();
  if (warp < CONSUMER_WARPS) {
    if constexpr (CONSUMERS == 2) grow_registers<232>();
    MainLoop loop{shared, args, warp};
    Epilogue epilogue{shared, args, warp};
    consume(Consumer<Ring>{shared.ring, warp}, scheduler, loop, epilogue);
  } else {
    if constexpr (CONSUMERS == 2) shrink_registers<40>();
    if (warp > CONSUMER_WARPS) {
      assist(warp - CONSUMER_WARPS - 1);
    } else if (is_elected()) {
      produce(Producer<Ring>{shared.ring}, scheduler, args);
    }
  }
}
