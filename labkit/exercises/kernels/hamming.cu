#include "common/packed.cuh"

// A block of one warp for each row. A row has k bits, and starts on a new word.
__global__ void hamming(const uint32_t* query, const uint32_t* rows, int* distances, int k) {
  const int words = ceil_div(k, 32), lane = threadIdx.x;
  const uint32_t* row = rows + blockIdx.x * words;

  int differ = 0;
#ifdef SOLUTION
  for (int word = lane; word < words; word += WARP_SIZE) {
    differ += __popc((query[word] ^ row[word]) & low_bits(k - 32 * word));
  }
#else
  // Count this lane's share of the bits that differ.
#endif

  // Add up the lanes' counts.
  for (int distance = 16; distance >= 1; distance /= 2) {
    differ += __shfl_xor_sync(ALL_LANES, differ, distance);
  }
  if (lane == 0) distances[blockIdx.x] = differ;
}
