// The words in which kernels are written, beyond plain C. A driver puts its own
// definitions, and one of GROUP_SIZE, before each source.
//
// Neither compiler may contract a * b + c, which would move the borders of a
// Floor or a comparison: kernels call fma where they want it.

#ifndef ENGINE_BACKENDS_GPU_DRIVER_DIALECT_H_
#define ENGINE_BACKENDS_GPU_DRIVER_DIALECT_H_

namespace inferry::gpu {

inline constexpr const char* kCudaDialect = R"(
#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP_SIZE)
#define HELPER static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
#define BARRIER() __syncthreads()
#define GROUP_ID blockIdx.x
#define THREAD_ID threadIdx.x
#define BUFFER(name) char* name##_memory
#define ADDRESS(name) name##_memory
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
HELPER uint high_product(uint a, uint b) { return __umulhi(a, b); }
HELPER float float_of_bits(uint bits) { return __uint_as_float(bits); }
HELPER uint bits_of_float(float x) { return __float_as_uint(x); }
HELPER float from_f16(ushort bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
HELPER ushort to_f16(float x) {
  ushort bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
)";

inline constexpr const char* kOpenClDialect = R"(
#pragma OPENCL FP_CONTRACT OFF
#define KERNEL \
  __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
#define HELPER static inline
#define GLOBAL __global
#define SHARED __local
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define GROUP_ID ((uint)get_group_id(0))
#define THREAD_ID ((uint)get_local_id(0))
#define BUFFER(name) __global char* name##_memory, ulong name##_offset
#define ADDRESS(name) (name##_memory + name##_offset)
HELPER uint high_product(uint a, uint b) { return mul_hi(a, b); }
HELPER float float_of_bits(uint bits) { return as_float(bits); }
HELPER uint bits_of_float(float x) { return as_uint(x); }
HELPER float from_f16(ushort bits) { return vload_half(0, (half*)&bits); }
HELPER ushort to_f16(float x) {
  ushort bits;
  vstore_half_rte(x, 0, (half*)&bits);
  return bits;
}
)";

}  // namespace inferry::gpu

#endif  // ENGINE_BACKENDS_GPU_DRIVER_DIALECT_H_
