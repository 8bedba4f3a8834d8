# Finds what the CUDA driver is built from, or says in `cuda_problem` why not.
# CMake's own module would insist on nvcc and the runtime library, which the
# driver does not use.

set(roots ${CUDAToolkit_ROOT} ${CUDNN_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda)
find_path(INFERRY_CUDA_INCLUDE_DIR cublasLt.h HINTS ${roots} PATH_SUFFIXES include)
find_path(INFERRY_CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${roots} PATH_SUFFIXES include)
find_library(INFERRY_CUBLASLT_LIBRARY cublasLt HINTS ${roots} PATH_SUFFIXES lib64 lib)
find_library(INFERRY_NVRTC_LIBRARY nvrtc HINTS ${roots} PATH_SUFFIXES lib64 lib)
find_library(INFERRY_CUDNN_LIBRARY cudnn HINTS ${roots} PATH_SUFFIXES lib64 lib)
find_library(INFERRY_CUDA_STUB cuda HINTS ${roots} PATH_SUFFIXES lib64/stubs lib/stubs stubs)

# The number that `header` defines as `macro`, or 0.
function(inferry_defined_number header macro result)
  set(line)
  if(EXISTS ${header})
    file(STRINGS ${header} line REGEX "^#define ${macro} +[0-9]+")
  endif()
  if(line MATCHES " ([0-9]+)")
    set(${result} ${CMAKE_MATCH_1} PARENT_SCOPE)
  else()
    set(${result} 0 PARENT_SCOPE)
  endif()
endfunction()
inferry_defined_number(${INFERRY_CUDA_INCLUDE_DIR}/cuda.h CUDA_VERSION cuda_version)
inferry_defined_number(${INFERRY_CUDNN_INCLUDE_DIR}/cudnn_version.h CUDNN_MAJOR cudnn_major)
inferry_defined_number(${INFERRY_CUDNN_INCLUDE_DIR}/cudnn_version.h CUDNN_MINOR cudnn_minor)

set(cuda_problem)
if(NOT (cuda_version GREATER_EQUAL 12040 AND INFERRY_CUBLASLT_LIBRARY AND INFERRY_NVRTC_LIBRARY
        AND INFERRY_CUDA_STUB))
  set(cuda_problem "no CUDA toolkit from 12.4 on is found (CUDAToolkit_ROOT names one)")
elseif(NOT (${cudnn_major}.${cudnn_minor} VERSION_GREATER_EQUAL 9.8 AND INFERRY_CUDNN_LIBRARY))
  set(cuda_problem "no cuDNN from 9.8 on is found (CUDNN_ROOT names one)")
endif()
