// Software E5M2, second version: all four lanes at once, as the top bytes of four halves.
// The arithmetic is in common/e5m2_vectorized.cuh. Operands that OPERATION lacks are not read.
#include "common/e5m2_vectorized.cuh"
#include "operation.cuh"

using namespace vectorized;

extern "C" __global__ void __launch_bounds__(THREADS)
e5m2_vectorized(const uint32_t* a, const uint32_t* b, const uint32_t* c, int64_t count,
                uint32_t* out) {
  const int64_t i = static_cast<int64_t>(blockIdx.x) * THREADS + threadIdx.x;
  if (i >= count) return;
  switch (THE_OPERATION) {
    case Operation::add:
      out[i] = narrow(add(widen(a[i]), widen(b[i])));
      break;
    case Operation::multiply:
      out[i] = narrow(multiply(widen(a[i]), widen(b[i])));
      break;
    case Operation::multiply_add:
      out[i] = narrow(multiply_add(widen(a[i]), widen(b[i]), widen(c[i])));
      break;
    case Operation::sum_lanes:
      out[i] = sum_lanes(widen(a[i]));
      break;
  }
}
