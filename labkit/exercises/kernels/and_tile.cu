#include "common/mma.cuh"

// One warp. A is 16 rows of 8 words, B is 8 rows of 8 words, and C = popcount(A AND B) is 16 x 8.
__global__ void and_tile(const uint32_t (*A)[8], const uint32_t (*B)[8], int (*C)[8]) {
  const int group = lane_group(), member = lane_member();
#ifdef SOLUTION
  const uint32_t a[4] = {A[group][member], A[group + 8][member],
                         A[group][member + 4], A[group + 8][member + 4]};
  const uint32_t b[2] = {B[group][member], B[group][member + 4]};
#else
  const uint32_t a[4] = {A[group][member], A[group][member + 4],
                         A[group + 8][member], A[group + 8][member + 4]};
  const uint32_t b[2] = {B[group][2 * member], B[group][2 * member + 1]};
#endif
  int c[4] = {};
  mma_and_popc(c, a, b);
  for (int i = 0; i < 4; ++i) C[group + 8 * (i / 2)][2 * member + i % 2] = c[i];
}
