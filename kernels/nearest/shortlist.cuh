// A block finds the k least of any number of keys, in a fixed amount of shared memory.
//
// Keys that beat the k-th best so far are added to a list. When the list may overflow, it is sorted
// and cut back to k. The order of adding varies from run to run, but no two keys are equal, so the
// sorted list does not.
//
// Options: CAPACITY, a power of two that is at least k + THREADS.
#pragma once
#include "common/types.cuh"

constexpr int THREADS = 256;

// A score above an index, so that one comparison also breaks a tie by the lower index.
using Key = int64_t;
constexpr Key NO_KEY = 0x7fffffffffffffff;

__device__ inline Key make_key(int score, int index) { return score * (Key{1} << 32) + index; }
__device__ inline int score_of(Key key) { return key >> 32; }
__device__ inline int index_of(Key key) { return key & 0xffffffff; }

// Each thread puts some pairs in order. A pair is a place whose bit `gap` is 0, and the place that
// differs from it in the bits of `flip`. Places from `count` on act as NO_KEY, which never moves.
__device__ inline void order_pairs(Key* keys, int count, int gap, int flip) {
#pragma unroll
  for (int turn = 0; turn < CAPACITY / 2 / THREADS; ++turn) {
    const int pair = turn * THREADS + threadIdx.x;
    const int low = 2 * pair - (pair & (gap - 1));
    const int high = low ^ flip;
    if (high >= count) continue;
    const Key first = keys[low];
    const Key second = keys[high];
    if (second < first) {
      keys[low] = second;
      keys[high] = first;
    }
  }
  __syncthreads();  // the next step pairs these places differently
}

// A bitonic sort: sorted runs of 1, 2, 4... keys are merged two at a time.
__device__ inline void sort(Key* keys, int count) {
#pragma unroll 1
  for (int run = 1; run < count; run *= 2) {
    // Comparing one run with the other's mirror image leaves the lesser half of the keys in it.
    order_pairs(keys, count, run, 2 * run - 1);
#pragma unroll 1
    for (int gap = run / 2; gap > 0; gap /= 2) {
      order_pairs(keys, count, gap, gap);
    }
  }
}

// The part in shared memory. `added` must start as 0.
struct SharedList {
  Key keys[CAPACITY];
  int added;
};

// Each thread's view of the list. All threads of the block call its methods together.
struct Shortlist {
  SharedList& list;
  int k;
  int held = 0;
  int dropped = 0;   // `list.added` only grows, and so runs ahead of `held` by this much
  Key bar = NO_KEY;  // what a key must beat

  __device__ void offer(Key key) {
    const bool passes = key < bar;
    if (passes) list.keys[atomicAdd(&list.added, 1) - dropped] = key;
    held += __syncthreads_count(passes);
    if (held > CAPACITY - THREADS) keep_best();
  }

  // Leaves the best keys so far at the start of the list, in order.
  __device__ void keep_best() {
    sort(list.keys, held);
    if (held < k) return;
    dropped += held - k;
    held = k;
    bar = list.keys[k - 1];
  }

  __device__ void clear() {
    dropped += held;
    held = 0;
    bar = NO_KEY;
  }
};
