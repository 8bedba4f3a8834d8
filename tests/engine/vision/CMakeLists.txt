find_package(hwy CONFIG REQUIRED)
find_package(JPEG REQUIRED)
inferry_test(vision_test DIRS .
  LIBS inferry_vision inferry_model_proto hwy::hwy JPEG::JPEG ${WEBP_LIBRARY})

# For the Python tests in tests/vision and tests/hub.
add_executable(vision_probe EXCLUDE_FROM_ALL probe/vision_probe.cc)
target_link_libraries(vision_probe PRIVATE inferry_import inferry_vision inferry_model_proto)
set_target_properties(vision_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(tests vision_probe)
