find_package(dnnl CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

# OpenMP is linked only to tell oneDNN to use one thread.
inferry_library(inferry_cpu DIRS . conv elementwise int8 matmul movement onednn simd
  PUBLIC inferry_fusion
  PRIVATE inferry_memory inferry_weights inferry_reference DNNL::dnnl hwy::hwy ${OpenMP_CXX_LIBRARIES})
# Each further instruction set would compile the vector loops once more.
target_compile_definitions(inferry_cpu PUBLIC
  "HWY_DISABLED_TARGETS=(~(HWY_AVX2|HWY_AVX3|HWY_NEON|HWY_EMU128|HWY_SCALAR))")
# Copies and selections handle elements of every type as integers.
target_compile_options(inferry_cpu PRIVATE -fno-strict-aliasing)
