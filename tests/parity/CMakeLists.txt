add_executable(run_many EXCLUDE_FROM_ALL run_many.cc)
target_compile_options(run_many PRIVATE -O0)
target_link_libraries(run_many PRIVATE inferry_cli_commands)
# runner.py takes it for stale if it is older than `inferry`.
add_dependencies(run_many inferry)
set_target_properties(run_many PROPERTIES
  LINK_DEPENDS $<TARGET_FILE:inferry> RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(tests run_many)
