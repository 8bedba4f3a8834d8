inferry_test(cli_test DIRS . LIBS inferry_cli_commands inferry_client)

# tests/e2e/test_cpp_client.py runs these. `make package-check` builds them as a user does.
function(inferry_example name library)
  add_executable(example_${name} EXCLUDE_FROM_ALL
    ${PROJECT_SOURCE_DIR}/clients/cpp/examples/${name}.cc)
  target_compile_options(example_${name} PRIVATE -O0)
  target_link_libraries(example_${name} PRIVATE ${library})
  set_target_properties(example_${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(tests example_${name})
endfunction()
inferry_example(remote inferry_client)
inferry_example(in_process inferry_engine)

# For tests/text/test_text_cpp_client.py.
add_executable(client_probe EXCLUDE_FROM_ALL probe/client_probe.cc)
target_compile_options(client_probe PRIVATE -O0)
target_link_libraries(client_probe PRIVATE inferry_client)
set_target_properties(client_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(tests client_probe)
