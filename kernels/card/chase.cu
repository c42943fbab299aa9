// Follows a list through memory, for the time model. Each load needs the one before, so a step
// takes as long as the slowest of the warp's loads.
#include "common/types.cuh"

extern "C" __global__ void card_chase(const uint32_t* next, const uint32_t* starts, int steps,
                                      int is_past_l1, uint32_t* ends) {
  uint32_t at = starts[threadIdx.x];
  if (is_past_l1) {
#pragma unroll 16
    for (int step = 0; step < steps; ++step) at = __ldcg(next + at);
  } else {
#pragma unroll 16
    for (int step = 0; step < steps; ++step) at = next[at];
  }
  ends[threadIdx.x] = at;
}
