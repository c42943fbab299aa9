// Keeps a stream busy while the host queues the work to be timed, so that the host's own speed
// stays out of the measurement.
#include "common/types.cuh"

__device__ uint64_t now_ns() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

extern "C" __global__ void hold_stream(uint64_t duration_ns) {
  const uint64_t end = now_ns() + duration_ns;
  // PTX leaves the timer unspecified on a card that the code was not compiled for. Cycles then end
  // the wait; no card runs at 4 GHz, so they never cut it short.
  const int64_t last_cycle = clock64() + 4 * duration_ns;
  while (now_ns() < end && clock64() < last_cycle) {
    __nanosleep(1000);
  }
}
