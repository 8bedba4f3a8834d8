# For test_tokenizers.py.
add_executable(tokenizer_probe EXCLUDE_FROM_ALL tokenizer_probe.cc)
target_link_libraries(tokenizer_probe PRIVATE inferry_import inferry_text)
set_target_properties(tokenizer_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(tests tokenizer_probe)
