// Address spaces, loads and stores with hints, and atomics.

#define LABKIT_SPACE(name, Name, ptx_name, number)                                      \
  LABKIT_DEVICE size_t __cvta_generic_to_##name(const void* pointer) {                  \
    return (size_t)(const __attribute__((address_space(number))) void*)pointer;         \
  }                                                                                     \
  LABKIT_DEVICE void* __cvta_##name##_to_generic(size_t address) {                      \
    return (void*)(__attribute__((address_space(number))) void*)address;                \
  }                                                                                     \
  LABKIT_DEVICE unsigned __is##Name(const void* pointer) {                              \
    return __nvvm_isspacep_##ptx_name(pointer);                                         \
  }
LABKIT_SPACE(global, Global, global, 1)
LABKIT_SPACE(shared, Shared, shared, 3)
LABKIT_SPACE(constant, Constant, const, 4)
LABKIT_SPACE(local, Local, local, 5)

LABKIT_DEVICE void* memcpy(void* to, const void* from, size_t bytes) {
  return __builtin_memcpy(to, from, bytes);
}
LABKIT_DEVICE void* memset(void* to, int byte, size_t bytes) {
  return __builtin_memset(to, byte, bytes);
}
LABKIT_DEVICE void* operator new(size_t, void* place) noexcept { return place; }

// The simulator has no cache for a hint to steer, so these are plain accesses of global memory.
template <class T>
LABKIT_DEVICE T* labkit_in_global(T* pointer) {
  size_t address;
  asm("cvta.to.global.u64 %0, %1;" : "=l"(address) : "l"(pointer));
  return (T*)__cvta_global_to_generic(address);
}
#define LABKIT_LOAD(name) \
  template <class T> LABKIT_DEVICE T name(const T* pointer) { return *labkit_in_global(pointer); }
#define LABKIT_STORE(name) \
  template <class T>       \
  LABKIT_DEVICE void name(T* to, __remove_cv(T) value) { *labkit_in_global(to) = value; }
LABKIT_LOAD(__ldg) LABKIT_LOAD(__ldca) LABKIT_LOAD(__ldcg)
LABKIT_LOAD(__ldcs) LABKIT_LOAD(__ldlu) LABKIT_LOAD(__ldcv)
LABKIT_STORE(__stwb) LABKIT_STORE(__stcg) LABKIT_STORE(__stcs) LABKIT_STORE(__stwt)

// Each atomic comes in three scopes. `type` is PTX's, and `in` is the constraint for its registers.
#define LABKIT_ATOMIC_IN(scope, suffix, T, name, operation, in)         \
  LABKIT_DEVICE T atomic##name##suffix(T* address, T value) {           \
    T old;                                                              \
    asm volatile("atom" scope "." operation " %0, [%1], %2;"            \
                 : "=" in(old) : "l"(address), in(value) : "memory");   \
    return old;                                                         \
  }
#define LABKIT_SWAP_IN(scope, suffix, T, type, in)                                     \
  LABKIT_DEVICE T atomicCAS##suffix(T* address, T expected, T value) {                 \
    T old;                                                                             \
    asm volatile("atom" scope ".cas." type " %0, [%1], %2, %3;"                        \
                 : "=" in(old) : "l"(address), in(expected), in(value) : "memory");    \
    return old;                                                                        \
  }
#define LABKIT_IN_EACH_SCOPE(define, ...) \
  define("", , __VA_ARGS__) define(".cta", _block, __VA_ARGS__) define(".sys", _system, __VA_ARGS__)
#define LABKIT_ATOMIC(...) LABKIT_IN_EACH_SCOPE(LABKIT_ATOMIC_IN, __VA_ARGS__)
#define LABKIT_INTEGER_ATOMICS(T, sign, bits, in)                                             \
  LABKIT_ATOMIC(T, Min, "min." sign bits, in) LABKIT_ATOMIC(T, Max, "max." sign bits, in)     \
  LABKIT_ATOMIC(T, And, "and.b" bits, in) LABKIT_ATOMIC(T, Or, "or.b" bits, in)               \
  LABKIT_ATOMIC(T, Xor, "xor.b" bits, in)
#define LABKIT_EXCHANGES(T, bits, in)                                                         \
  LABKIT_ATOMIC(T, Add, "add.u" bits, in) LABKIT_ATOMIC(T, Exch, "exch.b" bits, in)           \
  LABKIT_IN_EACH_SCOPE(LABKIT_SWAP_IN, T, "b" bits, in)
#define LABKIT_SUBTRACT_IN(scope, suffix, T) \
  LABKIT_DEVICE T atomicSub##suffix(T* address, T by) { return atomicAdd##suffix(address, 0u - by); }

LABKIT_INTEGER_ATOMICS(int, "s", "32", "r")
LABKIT_INTEGER_ATOMICS(unsigned, "u", "32", "r")
LABKIT_INTEGER_ATOMICS(long long, "s", "64", "l")
LABKIT_INTEGER_ATOMICS(unsigned long long, "u", "64", "l")
LABKIT_EXCHANGES(int, "32", "r")
LABKIT_EXCHANGES(unsigned, "32", "r")
LABKIT_EXCHANGES(unsigned long long, "64", "l")
LABKIT_IN_EACH_SCOPE(LABKIT_SUBTRACT_IN, int)
LABKIT_IN_EACH_SCOPE(LABKIT_SUBTRACT_IN, unsigned)
LABKIT_SWAP_IN("", , unsigned short, "b16", "h")
LABKIT_ATOMIC(unsigned, Inc, "inc.u32", "r")
LABKIT_ATOMIC(unsigned, Dec, "dec.u32", "r")
LABKIT_ATOMIC(float, Add, "add.f32", "f")
LABKIT_ATOMIC(float, Exch, "exch.b32", "f")
LABKIT_ATOMIC(double, Add, "add.f64", "d")
