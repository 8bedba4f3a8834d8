add_executable(serving_wire EXCLUDE_FROM_ALL wire.cc)
target_include_directories(serving_wire PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(serving_wire PRIVATE inferry_proto absl::synchronization)
add_executable(serving_streams EXCLUDE_FROM_ALL streams.cc)
target_link_libraries(serving_streams PRIVATE inferry_proto absl::strings)
add_executable(serving_engine EXCLUDE_FROM_ALL engine.cc)
target_link_libraries(serving_engine PRIVATE inferry_import inferry_runtime)
set_target_properties(serving_wire serving_streams serving_engine
  PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
# test_serving.py and test_overload_bench.py run it.
add_dependencies(tests serving_wire)
