// A scheduler says which tiles of C, and which part of K, a block takes next.
//
// It has one method, for_each(visit), which calls visit(work) for each piece of this block's work.
// Every role in the block calls it, so all see the same pieces in the same order.
#pragma once
#include "common/pipeline/shape.cuh"

struct Work {
  Tile tile;
  int first_step;
  int steps;  // at least one
};

// Tiles are numbered down bands of C this high. Those in flight at one time then form a
// near-square, whose operands fit in the L2 cache.
constexpr int BAND_ROWS = 16 * TILE_M;

// Hands out whole tiles, with all of K. A cluster's tiles lie one below the other.
struct BandScheduler {
  int m;
  int n;
  int steps;

  template <typename Visit>
  __device__ void for_each(Visit visit) const {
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
      visit(Work{{tile_row * TILE_M, tile_col * TILE_N}, 0, steps});
    }
  }
};
