// Software E5M2, first version: integer instructions, one lane after another.
// The arithmetic is in common/e5m2_scalar.cuh. Operands that OPERATION lacks are not read.
#include "common/e5m2_scalar.cuh"
#include "operation.cuh"

using namespace scalar;

extern "C" __global__ void __launch_bounds__(THREADS)
e5m2_scalar(const uint32_t* a, const uint32_t* b, const uint32_t* c, int64_t count, uint32_t* out) {
  const int64_t i = static_cast<int64_t>(blockIdx.x) * THREADS + threadIdx.x;
  if (i >= count) return;
  switch (THE_OPERATION) {
    case Operation::add:
      out[i] = add(a[i], b[i]);
      break;
    case Operation::multiply:
      out[i] = multiply(a[i], b[i]);
      break;
    case Operation::multiply_add:
      out[i] = multiply_add(a[i], b[i], c[i]);
      break;
    case Operation::sum_lanes:
      out[i] = sum_lanes(a[i]);
      break;
  }
}
