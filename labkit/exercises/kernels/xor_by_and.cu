#include "common/mma.cuh"

// One warp. A and B hold each lane's fragments, for each step of 256 bits along K.
__global__ void xor_by_and(const uint32_t (*A)[32][4], const uint32_t (*B)[32][2], int (*C)[4],
                           int steps) {
  int c[4] = {};
  for (int step = 0; step < steps; ++step) {
    const auto& a = A[step][lane_id()];
    const auto& b = B[step][lane_id()];
#ifdef SOLUTION
    const uint32_t not_a[4] = {~a[0], ~a[1], ~a[2], ~a[3]};
    const uint32_t not_b[2] = {~b[0], ~b[1]};
    mma_and_popc(c, a, not_b);
    mma_and_popc(c, not_a, b);
#else
    mma_xor_popc(c, a, b);
#endif
  }
  for (int i = 0; i < 4; ++i) C[lane_id()][i] = c[i];
}
