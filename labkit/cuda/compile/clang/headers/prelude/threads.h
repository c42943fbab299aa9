// Where a thread is, and how it meets the others of its warp and its block.

// Reading `threadIdx.x` calls a function, which reads the register.
#define LABKIT_AXIS(special, axis)                       \
  __declspec(property(get = read_##axis)) unsigned axis; \
  static LABKIT_DEVICE unsigned read_##axis() { return __nvvm_read_ptx_sreg_##special##_##axis(); }
#define LABKIT_POSITION(name, special)                                                \
  struct labkit_##name {                                                              \
    LABKIT_AXIS(special, x) LABKIT_AXIS(special, y) LABKIT_AXIS(special, z)           \
    LABKIT_DEVICE operator uint3() const { return {read_x(), read_y(), read_z()}; }   \
    LABKIT_DEVICE operator dim3() const { return {read_x(), read_y(), read_z()}; }    \
  };                                                                                  \
  static constexpr __device__ labkit_##name name{};

LABKIT_POSITION(threadIdx, tid)
LABKIT_POSITION(blockIdx, ctaid)
LABKIT_POSITION(blockDim, ntid)
LABKIT_POSITION(gridDim, nctaid)
constexpr int warpSize = 32;

// clang itself has __syncthreads.
LABKIT_DEVICE int __syncthreads_count(int vote) { return __nvvm_bar0_popc(vote); }
LABKIT_DEVICE int __syncthreads_and(int vote) { return __nvvm_bar0_and(vote); }
LABKIT_DEVICE int __syncthreads_or(int vote) { return __nvvm_bar0_or(vote); }
LABKIT_DEVICE void __syncwarp(unsigned mask = ~0u) { __nvvm_bar_warp_sync(mask); }
LABKIT_DEVICE void __threadfence_block() { __nvvm_membar_cta(); }
LABKIT_DEVICE void __threadfence() { __nvvm_membar_gl(); }
LABKIT_DEVICE void __threadfence_system() { __nvvm_membar_sys(); }

LABKIT_DEVICE void __trap() { asm volatile("trap;"); }
LABKIT_DEVICE void __brkpt() { asm volatile("brkpt;"); }
LABKIT_DEVICE void __nanosleep(unsigned time) { asm volatile("nanosleep.u32 %0;" ::"r"(time)); }
LABKIT_DEVICE long clock() { return __nvvm_read_ptx_sreg_clock(); }
LABKIT_DEVICE long long clock64() { return __nvvm_read_ptx_sreg_clock64(); }

LABKIT_DEVICE unsigned __activemask() { return __nvvm_activemask(); }
LABKIT_DEVICE int __all_sync(unsigned mask, int vote) { return __nvvm_vote_all_sync(mask, vote); }
LABKIT_DEVICE int __any_sync(unsigned mask, int vote) { return __nvvm_vote_any_sync(mask, vote); }
LABKIT_DEVICE int __uni_sync(unsigned mask, int vote) { return __nvvm_vote_uni_sync(mask, vote); }
LABKIT_DEVICE unsigned __ballot_sync(unsigned mask, int vote) {
  return __nvvm_vote_ballot_sync(mask, vote);
}

// A shuffle moves a word at a time. Its last operand holds the width, and the lane to stop at.
// The 16-bit floats use this after a user's macros, so its names are reserved ones.
#define LABKIT_SHUFFLE(T, name, mode, Lane, last_lane)                                       \
  LABKIT_DEVICE T name(unsigned __mask, T __value, Lane __lane, int __width = 32) {          \
    int __words[2] = {};                                                                     \
    __builtin_memcpy(__words, &__value, sizeof(T));                                          \
    const int __bounds = (32 - __width) << 8 | last_lane;                                    \
    for (int __n = 0; 4 * __n < sizeof(T); ++__n) {                                          \
      __words[__n] = __nvvm_shfl_sync_##mode##_i32(__mask, __words[__n], __lane, __bounds);  \
    }                                                                                        \
    __builtin_memcpy((void*)&__value, __words, sizeof(T));                                   \
    return __value;                                                                          \
  }
#define LABKIT_SHUFFLES(T)                                \
  LABKIT_SHUFFLE(T, __shfl_sync, idx, int, 31)            \
  LABKIT_SHUFFLE(T, __shfl_up_sync, up, unsigned, 0)      \
  LABKIT_SHUFFLE(T, __shfl_down_sync, down, unsigned, 31) \
  LABKIT_SHUFFLE(T, __shfl_xor_sync, bfly, int, 31)

#define LABKIT_ACROSS_A_WARP(T, Bits, bits)                                      \
  LABKIT_SHUFFLES(T)                                                             \
  LABKIT_DEVICE unsigned __match_any_sync(unsigned mask, T value) {              \
    return __nvvm_match_any_sync_i##bits(mask, __builtin_bit_cast(Bits, value)); \
  }                                                                              \
  LABKIT_DEVICE unsigned __match_all_sync(unsigned mask, T value, int* agree) {  \
    return __nvvm_match_all_sync_i##bits##p(mask, __builtin_bit_cast(Bits, value), agree); \
  }
LABKIT_ACROSS_A_WARP(int, int, 32)
LABKIT_ACROSS_A_WARP(unsigned, int, 32)
LABKIT_ACROSS_A_WARP(float, int, 32)
LABKIT_ACROSS_A_WARP(long, long, 64)
LABKIT_ACROSS_A_WARP(unsigned long, long, 64)
LABKIT_ACROSS_A_WARP(long long, long, 64)
LABKIT_ACROSS_A_WARP(unsigned long long, long, 64)
LABKIT_ACROSS_A_WARP(double, long, 64)

#if __CUDA_ARCH__ >= 800
#define LABKIT_REDUCE(T, name, builtin)                            \
  LABKIT_DEVICE T __reduce_##name##_sync(unsigned mask, T value) { \
    return __nvvm_redux_sync_##builtin(value, mask);               \
  }
LABKIT_REDUCE(int, add, add)
LABKIT_REDUCE(int, min, min)
LABKIT_REDUCE(int, max, max)
LABKIT_REDUCE(unsigned, add, add)
LABKIT_REDUCE(unsigned, min, umin)
LABKIT_REDUCE(unsigned, max, umax)
LABKIT_REDUCE(unsigned, and, and)
LABKIT_REDUCE(unsigned, or, or)
LABKIT_REDUCE(unsigned, xor, xor)
#endif
