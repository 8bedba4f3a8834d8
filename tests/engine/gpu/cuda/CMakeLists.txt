if(NOT TARGET inferry_cuda)
  return()
endif()

inferry_library(cuda_test_support DIRS support PUBLIC absl::statusor absl::strings ${CMAKE_DL_LIBS})
set_target_properties(cuda_test_support PROPERTIES EXCLUDE_FROM_ALL ON)
target_compile_definitions(cuda_test_support PRIVATE INFERRY_PLUGIN_DIR="${PROJECT_BINARY_DIR}/bin")
add_dependencies(cuda_test_support inferry_cuda)

# Needs a GPU, and skips without one.
inferry_test(cuda_driver_test DIRS hardware LIBS cuda_test_support Threads::Threads)
set_tests_properties(cuda_driver_test PROPERTIES SKIP_REGULAR_EXPRESSION "It needs an NVIDIA GPU")

# Runs NVIDIA's libraries with the toolkit's stub in the place of the driver, so
# that it does the same on every machine.
inferry_test(cuda_offline_test DIRS offline LIBS cuda_test_support inferry_cuda_parts)
set(stub_folder ${CMAKE_CURRENT_BINARY_DIR}/stub)
file(MAKE_DIRECTORY ${stub_folder})
file(CREATE_LINK ${INFERRY_CUDA_STUB} ${stub_folder}/libcuda.so.1 SYMBOLIC)
set_target_properties(cuda_offline_test PROPERTIES BUILD_RPATH ${stub_folder})
# Unlike a RUNPATH, an RPATH comes before LD_LIBRARY_PATH.
target_link_options(cuda_offline_test PRIVATE LINKER:--disable-new-dtags)

add_executable(inferry_nvrtc_check EXCLUDE_FROM_ALL nvrtc_check.cc)
target_link_libraries(inferry_nvrtc_check PRIVATE inferry_cuda_parts Threads::Threads)
add_dependencies(tests inferry_nvrtc_check)

add_library(cuda_stand_in SHARED EXCLUDE_FROM_ALL stand_in/driver.cc stand_in/libraries.cc stand_in/looked_up.cc)
target_include_directories(cuda_stand_in PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(cuda_stand_in SYSTEM PUBLIC ${INFERRY_CUDA_INCLUDE_DIR} ${INFERRY_CUDNN_INCLUDE_DIR})
target_link_libraries(cuda_stand_in PRIVATE ${INFERRY_CUBLASLT_LIBRARY})
set_target_properties(cuda_stand_in PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/stand-in)

inferry_test(cuda_faults_test DIRS faults LIBS cuda_stand_in engine_test_support inferry_gpu)
target_compile_definitions(cuda_faults_test PRIVATE INFERRY_PLUGIN_DIR="${PROJECT_BINARY_DIR}/bin")
add_dependencies(cuda_faults_test inferry_cuda)

add_executable(attention_planning EXCLUDE_FROM_ALL attention_planning.cc)
target_link_libraries(attention_planning PRIVATE cuda_stand_in inferry_cuda_parts)
set_target_properties(attention_planning PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
