find_package(dnnl CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

# OpenMP is linked only to tell oneDNN to use one thread.
inferry_library(inferry_cpu DIRS . conv elementwise int8 matmul movement neon onednn simd
  PUBLIC inferry_fusion
  PRIVATE inferry_memory inferry_weights inferry_reference DNNL::dnnl hwy::hwy ${OpenMP_CXX_LIBRARIES})
# Each further instruction set would compile the vector loops once more.
target_compile_definitions(inferry_cpu PUBLIC
  "HWY_DISABLED_TARGETS=(~(HWY_AVX2|HWY_AVX3|HWY_NEON|HWY_EMU128|HWY_SCALAR))")
# Copies and selections handle elements of every type as integers.
target_compile_options(inferry_cpu PRIVATE -fno-strict-aliasing)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64 AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # These fill the registers, so moving a load forward would spill a sum.
  set_source_files_properties(simd/panel.cc neon/half_tiles.cc neon/level_tiles.cc
    PROPERTIES COMPILE_OPTIONS -fno-schedule-insns)
endif()
