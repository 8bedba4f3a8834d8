add_executable(inferry_bench_runner EXCLUDE_FROM_ALL runner.cc)
target_link_libraries(inferry_bench_runner PRIVATE inferry_import inferry_runtime)
set_target_properties(inferry_bench_runner
  PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
# test_compare.py runs it.
add_dependencies(tests inferry_bench_runner)
