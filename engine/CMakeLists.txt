# Headers alone, for text encodings.
find_package(RapidJSON CONFIG REQUIRED)
inferry_library(inferry_tensor DIRS base tensor
  PUBLIC absl::status absl::statusor absl::strings absl::span absl::inlined_vector)
inferry_library(inferry_parallel DIRS parallel
  PUBLIC inferry_tensor absl::function_ref Threads::Threads)
inferry_library(inferry_graph DIRS graph PUBLIC inferry_tensor)
inferry_library(inferry_reference DIRS backends/reference PUBLIC inferry_graph inferry_parallel)
inferry_library(inferry_fusion DIRS backends/fusion PUBLIC inferry_graph inferry_parallel)
inferry_library(inferry_memory DIRS memory PUBLIC inferry_tensor)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
target_include_directories(inferry_tensor SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
find_package(nlohmann_json CONFIG REQUIRED)
inferry_library(inferry_weights DIRS weights
  PUBLIC inferry_parallel PRIVATE inferry_memory nlohmann_json::nlohmann_json)
# Any change to the engine may change what it packs.
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS *.cc *.h *.proto *.fbs CMakeLists.txt)
set(build_id ${PROJECT_BINARY_DIR}/generated/build_id)
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
set(toolchain ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_SYSTEM_PROCESSOR}
  ${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}})
file(CONFIGURE OUTPUT ${build_id}.sources CONTENT "${engine_sources}")
add_custom_command(OUTPUT ${build_id}.cc
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${build_id}.cc -DSOURCES=${build_id}.sources "-DTOOLCHAIN=${toolchain}"
          -P ${PROJECT_SOURCE_DIR}/cmake/build_id.cmake
  DEPENDS ${engine_sources} ${build_id}.sources VERBATIM)
target_sources(inferry_weights PRIVATE ${build_id}.cc)
inferry_library(inferry_passes DIRS passes PUBLIC inferry_graph PRIVATE inferry_reference)
inferry_library(inferry_runtime DIRS runtime runtime/device
  PUBLIC inferry_parallel
  PRIVATE inferry_cpu inferry_gpu inferry_memory inferry_passes inferry_reference inferry_weights)

add_subdirectory(backends/cpu)
add_subdirectory(backends/gpu)
add_subdirectory(model)
add_subdirectory(vision)
add_subdirectory(text)
add_subdirectory(import)
add_subdirectory(download)

inferry_library(inferry_compile DIRS compile
  PUBLIC inferry_runtime inferry_text inferry_vision inferry_weights PRIVATE inferry_cpu)
inferry_library(inferry_quantize DIRS quantize
  PUBLIC inferry_runtime inferry_text inferry_vision PRIVATE inferry_import inferry_passes)

# For programs outside this project.
add_library(inferry_engine INTERFACE)
target_link_libraries(inferry_engine INTERFACE inferry_import inferry_runtime inferry_text inferry_vision)
inferry_public_header(inferry_engine inferry/engine.h
  engine/base/checkpoint.h engine/base/file.h engine/base/status.h engine/import/load_model.h
  engine/runtime/context.h engine/runtime/network.h engine/tensor/npy.h
  engine/text/text_model.h engine/vision/vision_model.h)
