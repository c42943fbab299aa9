// The tuned rung for a small result and a long K, where whole tiles would leave most blocks idle.
//
// The usual cure gives each block a part of K and adds up the parts, which changes the rounding.
// But only the promotions have to be in order, and they are quick. So the blocks of a cluster run
// a relay. Each multiplies a leg of K and holds every step's piece in registers. When the running
// sums arrive, it adds its pieces, passes the sums on, and starts on its next leg.
//
//   block 0   multiply leg 0 | add | multiply leg 3       | add |
//   block 1   multiply leg 1       | add | multiply leg 4       | add |
//   block 2   multiply leg 2             | add | multiply leg 5       | add | write
//
// Options: RUNNERS blocks for each tile, and the LEG_STEPS whose pieces fit in registers.
#include "common/pipeline/pipeline.cuh"
#include "gemm_fp8/baton.cuh"
#include "gemm_fp8/direct_epilogue.cuh"
#include "gemm_fp8/scaled_loop.cuh"

static_assert(PROMOTED, "the tensor cores' own sums cannot be handed over");
static_assert(SCALING != EACH_STEP || SLOT_STEPS == LEG_STEPS, "a slot holds one leg's scales");

struct Shared {
  EvenRing ring;
  ScaleRing scales;
  Baton batons[CONSUMER_WARPS];
};

// A cluster has one tile. Only the first leg may be short, since it waits for no one.
struct RelayScheduler {
  int m;
  int steps;

  template <typename Visit>
  __device__ void for_each(Visit visit) const {
    const uint32_t down = ceil_div(m, TILE_M);
    const uint32_t index = blockIdx.x / RUNNERS;
    const Tile tile = {int(index % down) * TILE_M, int(index / down) * TILE_N};
    const int first_end = (steps - 1) % LEG_STEPS + 1;
#pragma unroll 1
    for (int end = first_end + rank_in_cluster() * LEG_STEPS; end <= steps;
         end += RUNNERS * LEG_STEPS) {
      const int length = min(end, LEG_STEPS);
      visit(Work{tile, end - length, length});
    }
  }
};

__device__ bool is_last_leg(Work work, const Arguments& args) {
  return work.first_step + work.steps == ceil_div(args.k, STEP_BYTES);
}

struct RelayLoop : ScaledLoop {
  static constexpr int IN_FLIGHT = 2;  // steps whose products may be under way behind the latest

  const Arguments& args;
  Baton& baton;
  int parity = 0;
  bool has_rows;  // a warp whose rows all lie below C needs no baton

  __device__ RelayLoop(Shared& shared, const Arguments& args, int warp)
      : ScaledLoop(shared, args, warp),
        args(args),
        baton(shared.batons[warp]),
        has_rows(warp * MMA_M < args.m) {}

  template <int Pauses, typename Consumer, typename Meanwhile>
  __device__ void multiply(Consumer& consumer, Work work, Meanwhile) {
    if (work.first_step == 0) {
      multiply_and_promote(consumer, work.steps);
    } else {
      run_leg(consumer);
    }
    if (has_rows && !is_last_leg(work, args)) baton.pass(sums, (rank_in_cluster() + 1) % RUNNERS);
    scale_at_the_end();  // of use only after the last leg
  }

  template <typename Consumer>
  __device__ void run_leg(Consumer& consumer) {
    float pieces[LEG_STEPS][SUMS_PER_THREAD];
    int stages[LEG_STEPS];
#pragma unroll
    for (int step = 0; step < LEG_STEPS; ++step) {
      stages[step] = consumer.wait_for_stage();
      consumer.start_products(pieces[step], stages[step], 0, false);
      if (step < IN_FLIGHT) continue;
      wait_for_wgmma_batches<IN_FLIGHT>();
      consumer.release(stages[step - IN_FLIGHT]);
    }
    wait_for_wgmma_batches<0>();
#pragma unroll
    for (int step = 0; step < LEG_STEPS; ++step) {
      pin(pieces[step]);
      if (step >= LEG_STEPS - IN_FLIGHT) consumer.release(stages[step]);
    }

    !SCALED || reader.wait() ? add_leg<true>(pieces) : add_leg<false>(pieces);
    if (SCALED) reader.release();
  }

  // From taking the baton to passing it, the whole cluster waits. So the scales are read before.
  template <bool Moderate>
  __device__ void add_leg(const float (&pieces)[LEG_STEPS][SUMS_PER_THREAD]) {
    SumScales scales[LEG_STEPS] = {};
#pragma unroll
    for (int step = 0; SCALED && step < LEG_STEPS; ++step) scales[step] = reader.of_step(step);

    if (has_rows) baton.take(sums, parity);
    parity ^= 1;
#pragma unroll
    for (int step = 0; step < LEG_STEPS; ++step) add<Moderate>(0, pieces[step], scales[step]);
  }
};

struct LastLegEpilogue : DirectEpilogue {
  using DirectEpilogue::DirectEpilogue;

  __device__ void take(Work work, const float (&sums)[SUMS_PER_THREAD]) {
    if (is_last_leg(work, args)) DirectEpilogue::take(work, sums);
  }
};

extern "C" __global__ __launch_bounds__(THREADS, 1) __cluster_dims__(RUNNERS, 1, 1)
void gemm_fp8_relay(const __grid_constant__ Arguments args) {
  Shared& shared = dynamic_shared<Shared>();
  const RelayScheduler scheduler{args.m, ceil_div(args.k, STEP_BYTES)};
  shared.scales.set_up();
  if (threadIdx.x < CONSUMER_WARPS) shared.batons[threadIdx.x].landed.init(1);
  sync_cluster();  // no baton arrives before its barrier is set up

  run_pipeline<RelayLoop, LastLegEpilogue>(shared, args, scheduler, [&](int assistant) {
    load_scales(shared.scales, assistant, args, scheduler);
  });
}
