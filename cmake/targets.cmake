# Helpers that turn a folder into a target.

# inferry_headers(NAME header...)
# Precompiles the headers that nearly every file reads, and those given. Lint
# goes without them, so files still include what they use.
file(CONFIGURE OUTPUT empty.cc CONTENT "")
function(inferry_headers name)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cc)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_precompile_headers(${name} PRIVATE
    <algorithm> <array> <atomic> <chrono> <cmath> <condition_variable> <deque> <filesystem>
    <functional> <iostream> <map> <memory> <mutex> <numeric> <optional> <set> <span> <string>
    <thread> <unordered_map> <variant> <vector>
    <absl/status/statusor.h> <absl/strings/str_cat.h> <absl/strings/str_join.h> ${ARGN})
endfunction()

inferry_headers(inferry_common_headers)
inferry_headers(inferry_graph_headers <engine/graph/graph.h>)
# An importer runs once for each node of a model, so quick to build counts for
# more. A precompiled header fits only the level that it was made at.
inferry_headers(inferry_import_headers <engine/graph/graph.h>)
set(import_level $<$<NOT:$<BOOL:${INFERRY_SANITIZE}>>:-O1>)
target_compile_options(inferry_import_headers PRIVATE ${import_level})

# inferry_library(NAME DIRS dir... [PUBLIC lib...] [PRIVATE lib...])
# A static library of every .cc file directly inside DIRS.
function(inferry_library name)
  cmake_parse_arguments(ARG "" "" "DIRS;PUBLIC;PRIVATE" ${ARGN})
  list(TRANSFORM ARG_DIRS APPEND /*.cc)
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_DIRS})
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  if(name MATCHES "^inferry_(cpu|fusion|gpu|graph|passes|quantize|reference|runtime)$")
    target_precompile_headers(${name} REUSE_FROM inferry_graph_headers)
  elseif(name MATCHES "^inferry_(import|onnx)$")
    target_precompile_headers(${name} REUSE_FROM inferry_import_headers)
    target_compile_options(${name} PRIVATE ${import_level})
  else()
    target_precompile_headers(${name} REUSE_FROM inferry_common_headers)
  endif()
  target_link_libraries(${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()

# inferry_public_header(TARGET HEADER included...)
# Writes HEADER, the one include that a user of TARGET needs.
function(inferry_public_header target header)
  list(TRANSFORM ARGN REPLACE "(.+)" "#include \"\\1\"\n")
  string(JOIN "" text "#pragma once\n" ${ARGN})
  set(out ${PROJECT_BINARY_DIR}/generated)
  file(CONFIGURE OUTPUT ${out}/${header} CONTENT "${text}")
  target_include_directories(${target} SYSTEM INTERFACE $<BUILD_INTERFACE:${out}>)
  target_compile_features(${target} INTERFACE cxx_std_20)
endfunction()

# inferry_test(NAME DIRS dir... LIBS lib...)
# One GoogleTest program of every .cc file directly inside DIRS. The `tests`
# target builds them all; the default target does not. Files are compiled
# together, so their local names must differ.
function(inferry_test name)
  cmake_parse_arguments(ARG "" "" "DIRS;LIBS" ${ARGN})
  list(TRANSFORM ARG_DIRS APPEND /*.cc)
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_DIRS})
  add_executable(${name} EXCLUDE_FROM_ALL ${sources})
  # Test bodies take several times as long to optimise as to run.
  target_compile_options(${name} PRIVATE -O0)
  # Most of a file's time goes to the templates that all of them use.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
  if(engine_test_support IN_LIST ARG_LIBS)
    target_precompile_headers(${name} REUSE_FROM graph_test_headers)
  else()
    target_precompile_headers(${name} REUSE_FROM test_headers)
  endif()
  target_link_libraries(${name} PRIVATE ${ARG_LIBS} GTest::gmock_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name})
  add_dependencies(tests ${name})
endfunction()

# inferry_proto_library(NAME PROTOS file... [IMPORT_DIR dir] [GRPC])
# Compiles PROTOS, given relative to IMPORT_DIR (by default the source root).
# Their headers are included by the same relative path.
function(inferry_proto_library name)
  cmake_parse_arguments(ARG "GRPC" "IMPORT_DIR" "PROTOS" ${ARGN})
  if(NOT ARG_IMPORT_DIR)
    set(ARG_IMPORT_DIR ${PROJECT_SOURCE_DIR})
  endif()
  set(out ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${out})
  set(suffixes pb.h pb.cc)
  set(flags -I${ARG_IMPORT_DIR} --cpp_out=${out})
  if(ARG_GRPC)
    list(APPEND suffixes grpc.pb.h grpc.pb.cc)
    # Not the imported target, which in a cross build is for the other processor.
    find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)
    list(APPEND flags --grpc_out=${out} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN})
  endif()
  set(generated)
  foreach(proto ${ARG_PROTOS})
    string(REGEX REPLACE "proto$" "" stem ${proto})
    list(TRANSFORM suffixes PREPEND ${out}/${stem} OUTPUT_VARIABLE files)
    list(APPEND generated ${files})
  endforeach()
  list(TRANSFORM ARG_PROTOS PREPEND ${ARG_IMPORT_DIR}/)
  add_custom_command(OUTPUT ${generated} COMMAND protobuf::protoc ${flags} ${ARG_PROTOS}
                     DEPENDS ${ARG_PROTOS} VERBATIM)
  add_library(${name} STATIC ${generated})
  target_compile_options(${name} PRIVATE -w)
  target_include_directories(${name} SYSTEM PUBLIC $<BUILD_INTERFACE:${out}>)
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf $<$<BOOL:${ARG_GRPC}>:gRPC::grpc++>)
endfunction()
