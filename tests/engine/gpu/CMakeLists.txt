add_subdirectory(cuda)
if(NOT TARGET inferry_opencl AND NOT TARGET inferry_cuda)
  return()
endif()

inferry_test(gpu_test DIRS . LIBS engine_test_support inferry_gpu inferry_passes inferry_text inferry_vision)
add_dependencies(gpu_test inferry_gpu_drivers)
target_compile_definitions(gpu_test PRIVATE INFERRY_PLUGIN_DIR="${PROJECT_BINARY_DIR}/bin")

if(TARGET inferry_opencl)
  add_library(broken_opencl_platform MODULE EXCLUDE_FROM_ALL opencl/broken_platform.cc)
  target_compile_definitions(broken_opencl_platform PRIVATE CL_TARGET_OPENCL_VERSION=120)
  set_target_properties(broken_opencl_platform PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(tests broken_opencl_platform)
endif()

# The tests leave the source of every kernel that they write in a cache, and
# NVRTC then compiles them all.
set(kernels ${CMAKE_CURRENT_BINARY_DIR}/kernels)
add_test(NAME gpu_test_clears_kernels COMMAND ${CMAKE_COMMAND} -E rm -rf ${kernels})
set_tests_properties(gpu_test_clears_kernels PROPERTIES FIXTURES_SETUP no_kernels)
# Their time is PoCL's compiler's, on one core, so they run as two halves. It
# would also compile each kernel twice.
add_test(NAME gpu_test_products COMMAND gpu_test)
set(settings "INFERRY_KERNEL_CACHE=${kernels};POCL_WORK_GROUP_SPECIALIZATION=0")
set_tests_properties(gpu_test PROPERTIES ENVIRONMENT "${settings};GTEST_FILTER=-Gpu/Products*")
set_tests_properties(gpu_test_products PROPERTIES ENVIRONMENT "${settings};GTEST_FILTER=Gpu/Products*")
set_tests_properties(gpu_test gpu_test_products PROPERTIES
  FIXTURES_REQUIRED no_kernels FIXTURES_SETUP kernels)
if(TARGET inferry_nvrtc_check)
  add_test(NAME nvrtc_test COMMAND inferry_nvrtc_check ${kernels})
  set_tests_properties(nvrtc_test PROPERTIES FIXTURES_REQUIRED kernels)
endif()
