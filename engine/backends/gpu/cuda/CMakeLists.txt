# The CUDA driver: a plug-in that is built where the toolkit and cuDNN are found.

set(INFERRY_CUDA AUTO CACHE STRING "Build the CUDA driver: AUTO, ON or OFF")
set_property(CACHE INFERRY_CUDA PROPERTY STRINGS AUTO ON OFF)
if(NOT INFERRY_CUDA)
  message(STATUS "CUDA driver: not built, as INFERRY_CUDA is off")
  return()
endif()

include(find_toolkit.cmake)
if(cuda_problem)
  if(NOT INFERRY_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "INFERRY_CUDA is on, but ${cuda_problem}. See docs/gpu.md")
  endif()
  message(STATUS "CUDA driver: not built, as ${cuda_problem}")
  return()
endif()
message(STATUS "CUDA driver: built on ${INFERRY_CUDA_INCLUDE_DIR}")

# All but the entry point, so that tests can link the parts that need no GPU.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/driver\\.cc$")
add_library(inferry_cuda_parts STATIC ${sources})
target_include_directories(inferry_cuda_parts PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(inferry_cuda_parts SYSTEM PUBLIC
  ${INFERRY_CUDA_INCLUDE_DIR} ${INFERRY_CUDNN_INCLUDE_DIR})
# The stub goes in as a flag. As a library its folder would enter the RUNPATH,
# where it could hide the real driver.
target_link_libraries(inferry_cuda_parts PUBLIC
  absl::status absl::statusor absl::strings absl::function_ref absl::inlined_vector
  ${INFERRY_CUDNN_LIBRARY} ${INFERRY_CUBLASLT_LIBRARY} ${INFERRY_NVRTC_LIBRARY}
  -Wl,${INFERRY_CUDA_STUB})

add_library(inferry_cuda MODULE driver.cc)
target_link_libraries(inferry_cuda PRIVATE inferry_cuda_parts)
target_link_options(inferry_cuda PRIVATE
  LINKER:--no-undefined LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(inferry_cuda PROPERTIES
  PREFIX "" OUTPUT_NAME inferry-cuda LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set_target_properties(inferry_cuda inferry_cuda_parts PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
