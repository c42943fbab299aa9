// Stands in for CUDA's header: a block, and its tiles of a warp or less.
#pragma once

namespace cooperative_groups {

struct thread_block {
  static LABKIT_DEVICE void sync() { __syncthreads(); }
  static LABKIT_DEVICE unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
  static LABKIT_DEVICE unsigned size() { return num_threads(); }
  static LABKIT_DEVICE unsigned thread_rank() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  }
  static LABKIT_DEVICE dim3 thread_index() { return threadIdx; }
  static LABKIT_DEVICE dim3 group_index() { return blockIdx; }
  static LABKIT_DEVICE dim3 dim_threads() { return blockDim; }
};

#define LABKIT_TILE_SHUFFLE(name)                                                          \
  template <class __T> static LABKIT_DEVICE __T name(__T __value, int __lane) {            \
    return __##name##_sync(__mask(), __value, __lane, __Size);                             \
  }
template <unsigned __Size, class __Parent = void>
struct thread_block_tile {
  static_assert(__Size <= 32, "without NVRTC, a tile has at most 32 threads");
  static LABKIT_DEVICE unsigned __first_lane() { return thread_block::thread_rank() % 32 & -__Size; }
  static LABKIT_DEVICE unsigned __mask() { return ~0u >> (32 - __Size) << __first_lane(); }

  static LABKIT_DEVICE void sync() { __syncwarp(__mask()); }
  static LABKIT_DEVICE constexpr unsigned num_threads() { return __Size; }
  static LABKIT_DEVICE constexpr unsigned size() { return __Size; }
  static LABKIT_DEVICE unsigned thread_rank() { return thread_block::thread_rank() % __Size; }
  static LABKIT_DEVICE unsigned meta_group_rank() { return thread_block::thread_rank() / __Size; }
  static LABKIT_DEVICE unsigned meta_group_size() {
    return (thread_block::size() + __Size - 1) / __Size;
  }
  static LABKIT_DEVICE int any(int __vote) { return __any_sync(__mask(), __vote); }
  static LABKIT_DEVICE int all(int __vote) { return __all_sync(__mask(), __vote); }
  static LABKIT_DEVICE unsigned ballot(int __vote) {
    return (__ballot_sync(__mask(), __vote) & __mask()) >> __first_lane();
  }
  LABKIT_TILE_SHUFFLE(shfl) LABKIT_TILE_SHUFFLE(shfl_xor)
  LABKIT_TILE_SHUFFLE(shfl_up) LABKIT_TILE_SHUFFLE(shfl_down)
};

LABKIT_DEVICE thread_block this_thread_block() { return {}; }
template <unsigned __Size>
LABKIT_DEVICE thread_block_tile<__Size> tiled_partition(thread_block) { return {}; }
template <class __Group> LABKIT_DEVICE void sync(const __Group& __group) { __group.sync(); }

}  // namespace cooperative_groups
