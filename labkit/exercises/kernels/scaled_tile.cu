#define A_FORMAT e4m3
#define B_FORMAT e4m3
#include "common/mma.cuh"

// One warp. A and B hold each lane's fragments, for each step of 32 values along K.
// Each block of four steps has one scale. The last block may be shorter.
__global__ void scaled_tile(const uint32_t (*A)[32][4], const uint32_t (*B)[32][2],
                            const float* scales, float (*C)[4], int steps) {
  const int lane = lane_id();
  float total[4] = {};
#ifdef SOLUTION
  for (int first = 0; first < steps; first += 4) {
    float piece[4] = {};
    for (int step = first; step < min(first + 4, steps); ++step) {
      mma_fp8(piece, A[step][lane], B[step][lane]);
    }
    for (int i = 0; i < 4; ++i) total[i] += scales[first / 4] * piece[i];
  }
  for (int i = 0; i < 4; ++i) C[lane][i] = total[i];
#else
  for (int step = 0; step < steps; ++step) mma_fp8(total, A[step][lane], B[step][lane]);
  for (int i = 0; i < 4; ++i) C[lane][i] = scales[0] * total[i];
#endif
}
