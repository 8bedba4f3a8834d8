find_package(hwy CONFIG REQUIRED)

add_executable(inferry_bench_runner EXCLUDE_FROM_ALL fma_peak.cc runner.cc)
target_link_libraries(inferry_bench_runner PRIVATE inferry_import inferry_runtime hwy::hwy)
# The instruction sets of the CPU back end.
target_compile_definitions(inferry_bench_runner PRIVATE
  "HWY_DISABLED_TARGETS=(~(HWY_AVX2|HWY_AVX3|HWY_NEON|HWY_EMU128|HWY_SCALAR))")
set_target_properties(inferry_bench_runner
  PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
# test_compare.py runs it.
add_dependencies(tests inferry_bench_runner)

add_library(qemu_counter MODULE EXCLUDE_FROM_ALL qemu_counter.cc)
set_target_properties(qemu_counter PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
