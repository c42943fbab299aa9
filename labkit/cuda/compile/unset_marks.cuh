// Fills a variable that has no initial value with a mark that the optimiser cannot see through.
// Only the simulator knows the instruction `unset`. See unset_marks.py.
namespace labkit_unset {

constexpr int kMostBytes = 1024;  // anything larger lies in local memory, which needs no mark
constexpr int kMostMembers = 32;

template <int Number, typename T>
__device__ __forceinline__ void fill(T& variable);

// Turns into a marked value of whichever type a member has.
template <int Number>
struct Member {
  template <typename T>
  __device__ __forceinline__ operator T() const {
    T value;
    fill<Number>(value);
    return value;
  }
};

template <typename T, typename... Members>
__device__ constexpr auto takes(int, Members... members) -> decltype((void)T{members...}, true) {
  return true;
}
template <typename T, typename... Members>
__device__ constexpr bool takes(long, Members...) {
  return false;
}

template <int Number, typename T>
__device__ __forceinline__ void fill_bytes(T& variable) {
  unsigned mark, words[(sizeof(T) + 3) / 4];
  asm("unset.b32 %0, %1;" : "=r"(mark) : "n"(Number));
#pragma unroll
  for (unsigned& word : words) word = mark;
  memcpy((void*)&variable, words, sizeof(T));
}

// A struct is marked member by member, since nobody has to set the padding between them.
template <int Number, typename T, typename... Members>
__device__ __forceinline__ void fill_members(T& variable) {
  if constexpr (sizeof...(Members) > kMostMembers) {
    fill_bytes<Number>(variable);
  } else if constexpr (takes<T>(0, Members{}..., Member<Number>{})) {
    fill_members<Number, T, Members..., Member<Number>>(variable);
  } else {
    const T marked{Members{}...};
    memcpy((void*)&variable, (const void*)&marked, sizeof(T));
  }
}

template <int Number, typename T>
__device__ __forceinline__ void fill(T& variable) {
  if constexpr (!__is_aggregate(T)) {
    fill_bytes<Number>(variable);
  } else if constexpr (__is_class(T) || __is_union(T)) {
    fill_members<Number>(variable);
  } else {
#pragma unroll
    for (auto& element : variable) fill<Number>(element);
  }
}

template <int Number, typename T>
__device__ __forceinline__ constexpr void mark(T& variable) {
  if constexpr (__is_trivially_constructible(T) && !__is_empty(T) && sizeof(T) <= kMostBytes) {
    fill<Number>(variable);
  }
}

}  // namespace labkit_unset
