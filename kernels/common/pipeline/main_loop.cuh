// A main loop turns the stages of one piece of work into `sums`, in a consumer warp's registers.
//
// Its method is multiply<Pauses>(consumer, work, meanwhile). It must call meanwhile(0) up to
// meanwhile(Pauses - 1) in turn, if it can with products in flight, so that whatever those calls do
// costs the tensor cores no time.
#pragma once
#include "common/pipeline/ring.cuh"

// The plainest: the tensor cores add every step to the same sums.
template <typename Sum>
struct ChainedLoop {
  Sum sums[SUMS_PER_THREAD] = {};

  template <typename Shared, typename Arguments>
  __device__ ChainedLoop(Shared&, const Arguments&, int) {}

  template <int Pauses, typename Consumer, typename Meanwhile>
  __device__ void multiply(Consumer& consumer, Work work, Meanwhile meanwhile) {
    int step = 0;
    int in_use = 0;
#pragma unroll
    for (int pause = 0; pause < Pauses; ++pause) {
#pragma unroll 1
      for (; step < ceil_div((pause + 1) * work.steps, Pauses); ++step) {
        // While this warpgroup waits, the other one keeps the tensor cores busy.
        wait_for_wgmma_batches<0>();
        if (step > 0) consumer.release(in_use);
        in_use = consumer.wait_for_stage();
        consumer.start_products(sums, in_use, 0, step > 0);
      }
      meanwhile(pause);
    }
    wait_for_wgmma_batches<0>();
    pin(sums);
    consumer.release(in_use);
  }
};
