cmake_minimum_required(VERSION 3.25)
project(inferry VERSION 0.1.0 LANGUAGES C CXX)

option(INFERRY_BUILD_PROGRAMS "Build the server and the CLI, which need gRPC" ON)
option(INFERRY_BUILD_TESTS "Configure the tests and benchmarks" ON)

include(cmake/toolchain.cmake)
include(cmake/sanitizers.cmake)
include(cmake/targets.cmake)

# Protobuf must be found in module mode before gRPC or ONNX look for it.
find_package(Protobuf MODULE REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(engine)
if(INFERRY_BUILD_PROGRAMS)
  find_package(gRPC CONFIG REQUIRED)
  add_subdirectory(flags)
  add_subdirectory(proto)
  add_subdirectory(server)
  add_subdirectory(clients)
  include(cmake/install.cmake)
  include(cmake/debian.cmake)
endif()
if(INFERRY_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
