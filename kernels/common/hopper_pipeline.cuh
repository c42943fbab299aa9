// The Hopper pipeline of both GEMMs. It moves bytes, and does not care what they mean.
//
//   global memory --TMA--> a ring of stages in shared memory --wgmma--> registers
//                 producer                                   2 consumers, 64 rows each
//
// A block stays on its multiprocessor and works through many tiles, so the producer is already
// loading the next tile while the consumers finish this one.
//
// Options: TILE_N (64, 128 or 256), STAGES, CLUSTER_SIZE blocks that share their tile of B, and the
// SHARED_BYTES that the host asks for.
#pragma once
#include "common/gemm_operand.cuh"
#include "common/hopper_ptx.cuh"
#include "common/mma.cuh"
#include "common/wgmma.cuh"

constexpr int CONSUMERS = 2;
constexpr int CONSUMER_WARPS = CONSUMERS * 4;
constexpr int TILE_M = CONSUMERS * WGMMA_M;
constexpr int THREADS = (CONSUMERS + 1) * WARPGROUP_SIZE;
constexpr int SUMS_PER_THREAD = WGMMA_M * TILE_N / WARPGROUP_SIZE;

#if CLUSTER_SIZE > 1
#define PIPELINE_KERNEL \
  __global__ __launch_bounds__(THREADS, 1) __cluster_dims__(CLUSTER_SIZE, 1, 1)
#else
#define PIPELINE_KERNEL __global__ __launch_bounds__(THREADS, 1)
#endif

// Asking lane 0 shows the compiler that all lanes agree, so it keeps one copy for the warp.
__device__ inline int warp_id() { return __shfl_sync(ALL_LANES, threadIdx.x / WARP_SIZE, 0); }

// Tiles are numbered down bands of C this high. Those in flight at one time then form a
// near-square, whose operands fit in the L2 cache.
constexpr int BAND_ROWS = 16 * TILE_M;

// Calls visit(tile) for each tile of this block. A cluster's tiles lie one below the other.
template <typename Visit>
__device__ void for_each_tile(int m, int n, Visit visit) {
  constexpr int BAND = BAND_ROWS / (TILE_M * CLUSTER_SIZE);  // in clusters, as is `down`
  const int down = ceil_div(m, TILE_M * CLUSTER_SIZE);
  const int across = ceil_div(n, TILE_N);
  const int clusters = gridDim.x / CLUSTER_SIZE;

  // The tensor cores wait between tiles, and a division takes hundreds of cycles. Only the last
  // band, if it is lower than the others, needs one.
  int band_top = 0;
  uint32_t in_band = blockIdx.x / CLUSTER_SIZE;
  for (int index = in_band; index < down * across; index += clusters, in_band += clusters) {
#pragma unroll 1
    for (; in_band >= BAND * across; in_band -= BAND * across) band_top += BAND;
    const int height = min(BAND, down - band_top);
    const int tile_col = height == BAND ? in_band / BAND : in_band / (down % BAND);
    const int cluster_row = band_top + in_band - tile_col * height;
    const int tile_row = cluster_row * CLUSTER_SIZE + blockIdx.x % CLUSTER_SIZE;
    visit(Tile{tile_row * TILE_M, tile_col * TILE_N});
  }
}

struct alignas(1024) Ring {  // the swizzle repeats every 1,024 bytes
  struct Stage {
    uint8_t a[TILE_M][STEP_BYTES];
    uint8_t b[TILE_N][STEP_BYTES];
  };
  Stage stages[STAGES];
  ClusterBarrier full[STAGES];   // the stage's bytes have landed
  ClusterBarrier empty[STAGES];  // every consumer warp in the cluster has finished reading it
};

// A place in a ring. The parity tells a barrier's phase on this lap from that on the last.
template <int Places>
struct Cursor {
  int place = 0;
  int parity = 0;

  __device__ void advance() {
    if (++place == Places) {
      place = 0;
      parity ^= 1;
    }
  }
};

struct Producer {
  Ring& ring;
  Cursor<STAGES> next;

  __device__ void load_step(const TensorMap& a, const TensorMap& b, Tile tile, int step) {
    Ring::Stage& stage = ring.stages[next.place];
    ClusterBarrier& full = ring.full[next.place];
    ring.empty[next.place].wait(next.parity ^ 1);  // passes at once on the first lap
    full.arrive_and_expect(sizeof(stage));

    tma_load(stage.a, a, tile.row, step * STEP_BYTES, full);
    if constexpr (CLUSTER_SIZE == 1) {
      tma_load(stage.b, b, tile.col, step * STEP_BYTES, full);
    } else {
      // Each block fetches its share of B for all of them.
      constexpr uint16_t ALL_BLOCKS = (1 << CLUSTER_SIZE) - 1;
      const int share = rank_in_cluster() * (TILE_N / CLUSTER_SIZE);
      tma_multicast(stage.b[share], b, tile.col + share, step * STEP_BYTES, full, ALL_BLOCKS);
    }
    next.advance();
  }

  // The block must outlive the last arrivals from its neighbours.
  __device__ void wait_for_neighbours() {
    for (int stage = 0; CLUSTER_SIZE > 1 && stage < STAGES; ++stage) {
      ring.empty[next.place].wait(next.parity ^ 1);
      next.advance();
    }
  }
};

struct Consumer {
  Ring& ring;
  int warp;  // 0 to 7
  Cursor<STAGES> next;

  // The first of the 16 rows of C whose sums this warp holds.
  __device__ int first_row(Tile tile) const { return tile.row + warp * MMA_M; }

  __device__ int wait_for_stage() {
    const int stage = next.place;
    ring.full[stage].wait(next.parity);
    next.advance();
    return stage;
  }

  // Call once the products that read the stage have been waited for. That wait is what keeps the
  // next load behind those reads; a fence here as well would cost up to 2%.
  __device__ void release(int stage) {
    if constexpr (CLUSTER_SIZE == 1) {
      if (lane_id() == 0) ring.empty[stage].arrive();
    } else {
      if (lane_id() < CLUSTER_SIZE) ring.empty[stage].arrive_in_block(lane_id());
    }
  }

  // Starts one stage's products, for as many columns from `first_col` on as `sums` holds.
  template <typename Sum, int Count>
  __device__ void start_products(Sum (&sums)[Count], int stage, int first_col, bool add) {
    const uint64_t a = describe_tile(ring.stages[stage].a[warp / 4 * WGMMA_M]);
    const uint64_t b = describe_tile(ring.stages[stage].b[first_col]);
    open_wgmma_batch();
#pragma unroll
    for (int slice = 0; slice < STEP_BYTES / MMA_K_BYTES; ++slice) {
      const int offset = slice * MMA_K_BYTES / 16;  // descriptors count in 16 bytes
      wgmma(sums, a + offset, b + offset, add || slice > 0);
    }
    close_wgmma_batch();
  }

  // Multiplies one tile. At `Pauses` even intervals it calls meanwhile(0), meanwhile(1)... with
  // products in flight, so that whatever those calls do costs the tensor cores no time.
  template <int Pauses, typename Sum, typename Meanwhile>
  __device__ void multiply_tile(Sum (&sums)[SUMS_PER_THREAD], int steps, Meanwhile meanwhile) {
    int step = 0;
    int in_use = 0;
#pragma unroll
    for (int pause = 0; pause < Pauses; ++pause) {
#pragma unroll 1
      for (; step < ceil_div((pause + 1) * steps, Pauses); ++step) {
        // While this warpgroup waits, the other one keeps the tensor cores busy.
        wait_for_wgmma_batches<0>();
        if (step > 0) release(in_use);
        in_use = wait_for_stage();
        start_products(sums, in_use, 0, step > 0);
      }
      meanwhile(pause);
    }
    wait_for_wgmma_batches<0>();
    pin(sums);
    release(in_use);
  }
};

__device__ inline void set_up(Ring& ring, const TensorMap& a, const TensorMap& b) {
  if (threadIdx.x == 0) {
    tma_prefetch_map(a);
    tma_prefetch_map(b);
    for (int stage = 0; stage < STAGES; ++stage) {
      ring.full[stage].init(1);
      ring.empty[stage].init(CONSUMER_WARPS * CLUSTER_SIZE);
    }
    publish_shared_writes();
  }
  // No one touches a barrier, here or next door, before it is set up.
  if constexpr (CLUSTER_SIZE > 1) {
    sync_cluster();
  } else {
    __syncthreads();
  }
}

// Gives each warp its role. Eight call consume(consumer), one thread of the ninth produces, and the
// last three, which are there only because registers move by the warpgroup, call assist(0 to 2).
template <typename Consume, typename Assist>
__device__ void run_pipeline(Ring& ring, const TensorMap& a, const TensorMap& b, int m, int n,
                             int steps, Consume consume, Assist assist) {
  set_up(ring, a, b);
  const int warp = warp_id();
  if (warp < CONSUMER_WARPS) {
    grow_registers<232>();
    Consumer consumer{ring, warp};
    consume(consumer);
  } else {
    shrink_registers<40>();
    if (warp > CONSUMER_WARPS) {
      assist(warp - CONSUMER_WARPS - 1);
    } else if (lane_id() == 0) {
      Producer producer{ring};
      for_each_tile(m, n, [&](Tile tile) {
#pragma unroll 1
        for (int step = 0; step < steps; ++step) {
          producer.load_step(a, b, tile, step);
        }
      });
      producer.wait_for_neighbours();
    }
  }
}
