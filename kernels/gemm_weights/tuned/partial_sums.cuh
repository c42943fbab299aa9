// Adds up the parts of K, where several consumers have worked on the same rows.
//
// A cluster of SPLITS blocks has one tile, and each block has TEAMS. Each strip of 16 rows gets an
// owner, one of the warps that worked on it. The others send their sums straight into the owner's
// shared memory, so there is no workspace and no second launch. The owner adds them in a fixed
// order, so every run gives the same bits.
#pragma once
#include "gemm_weights/tuned/stages.cuh"

struct PartialSums {
  static constexpr int STRIPS = TILE_M / MMA_M;
  static constexpr int SENDERS = SPLITS * TEAMS - 1;
  static constexpr int INBOXES = ceil_div(STRIPS, SPLITS);  // the blocks own strips in turn

  float4 inboxes[INBOXES][SENDERS][SUMS_PER_THREAD / 4][WARP_SIZE];
  ClusterBarrier delivered[INBOXES];

  // The whole block calls this first. The second warp does the work, since the first has the ring.
  __device__ void set_up() {
    if (threadIdx.x == WARP_SIZE) {
      for (int inbox = 0; inbox < INBOXES; ++inbox) delivered[inbox].init(1);
    }
    arrive_in_cluster();
  }

  // Each consumer warp calls this once. It gives true to the owners, whose sums are then whole.
  __device__ bool add_up(float (&sums)[SUMS_PER_THREAD], uint32_t warp) {
    const uint32_t strip = warp % STRIPS;
    const uint32_t part = warp / STRIPS * SPLITS + rank_in_cluster();
    const uint32_t owner = strip % SPLITS;  // both its part and its block's rank
    auto& inbox = inboxes[strip / SPLITS];
    ClusterBarrier& landed = delivered[strip / SPLITS];
    wait_for_cluster();  // every block has set its barriers up

    if (part != owner) {
      auto& slot = inbox[part < owner ? part : part - 1];
#pragma unroll
      for (int i = 0; i < SUMS_PER_THREAD; i += 4) {
        const float4 four = {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
        store_in_block(owner, &slot[i / 4][lane_id()], four, landed);
      }
      return false;
    }

    if (lane_id() == 0) landed.arrive_and_expect(sizeof(inbox));
    landed.wait(0);
#pragma unroll
    for (int sender = 0; sender < SENDERS; ++sender) {
#pragma unroll
      for (int i = 0; i < SUMS_PER_THREAD; i += 4) {
        const float4 four = inbox[sender][i / 4][lane_id()];
        sums[i] += four.x;
        sums[i + 1] += four.y;
        sums[i + 2] += four.z;
        sums[i + 3] += four.w;
      }
    }
    return true;
  }
};
