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

// This block's tile, of those that its cluster has. They lie one below the other.
__device__ inline Tile tile_in_cluster(int cluster_row, int tile_col) {
  return {int(cluster_row * CLUSTER_SIZE + blockIdx.x % CLUSTER_SIZE) * TILE_M, tile_col * TILE_N};
}

// Hands out whole tiles, with all of K. They are numbered down bands of C that are BAND_ROWS high.
// Those in flight at one time then form a near-square, whose operands fit in the L2 cache.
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
    for (; band_top * across + in_band < down * across; in_band += clusters) {
#pragma unroll 1
      for (; in_band >= BAND * across; in_band -= BAND * across) band_top += BAND;
      const int height = min(BAND, down - band_top);
      const int tile_col = height == BAND ? in_band / BAND : in_band / max(down % BAND, 1);
      const int cluster_row = band_top + in_band - tile_col * height;
      visit(Work{tile_in_cluster(cluster_row, tile_col), 0, steps});
    }
  }
};

// For a C with fewer tiles than the card has multiprocessors. K is cut into `splits` parts, at most
// one for each step, and each block takes one part of one tile. The epilogue must add the parts up.
struct SplitScheduler {
  int m;
  int steps;
  int splits;

  __device__ int split() const { return blockIdx.x / CLUSTER_SIZE % splits; }

  template <typename Visit>
  __device__ void for_each(Visit visit) const {
    const uint32_t down = ceil_div(m, TILE_M * CLUSTER_SIZE);
    const uint32_t index = blockIdx.x / CLUSTER_SIZE / splits;
    const int shortest = steps / splits;
    const int longer = steps % splits;  // the first parts take one step more
    const int first_step = split() * shortest + min(split(), longer);
    const Tile tile = tile_in_cluster(index % down, index / down);
    visit(Work{tile, first_step, shortest + (split() < longer)});
  }
};
