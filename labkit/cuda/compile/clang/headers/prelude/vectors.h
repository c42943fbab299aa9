// float4 and its kin. Their alignment is what lets one instruction move them.
#define LABKIT_VECTORS(name, T)                                                       \
  struct name##1 { T x; };                                                            \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; };                                \
  struct name##3 { T x, y, z; };                                                      \
  struct __align__(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };     \
  LABKIT_ANYWHERE name##1 make_##name##1(T x) { return {x}; }                         \
  LABKIT_ANYWHERE name##2 make_##name##2(T x, T y) { return {x, y}; }                 \
  LABKIT_ANYWHERE name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }         \
  LABKIT_ANYWHERE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

LABKIT_VECTORS(char, signed char)
LABKIT_VECTORS(uchar, unsigned char)
LABKIT_VECTORS(short, short)
LABKIT_VECTORS(ushort, unsigned short)
LABKIT_VECTORS(int, int)
LABKIT_VECTORS(uint, unsigned)
LABKIT_VECTORS(long, long)
LABKIT_VECTORS(ulong, unsigned long)
LABKIT_VECTORS(longlong, long long)
LABKIT_VECTORS(ulonglong, unsigned long long)
LABKIT_VECTORS(float, float)
LABKIT_VECTORS(double, double)

struct dim3 {
  unsigned x, y, z;
  LABKIT_ANYWHERE constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1)
      : x(x), y(y), z(z) {}
  LABKIT_ANYWHERE constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  LABKIT_ANYWHERE constexpr operator uint3() const { return {x, y, z}; }
};
