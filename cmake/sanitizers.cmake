# The build of `make sanitize` and `make fuzz`.

option(INFERRY_SANITIZE "Build with ASan, UBSan and libFuzzer, which needs Clang" OFF)
if(NOT INFERRY_SANITIZE)
  return()
endif()

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
# Instrumented code takes several times as long to optimise as to compile.
set(CMAKE_CXX_FLAGS_RELEASE "-O0 -gline-tables-only -DNDEBUG -D_GLIBCXX_ASSERTIONS")
add_compile_options(${sanitizers})
add_link_options(${sanitizers} -fuse-ld=lld)

# Runs once every target exists.
function(inferry_adjust_sanitized_targets)
  # The loops in which the tests spend their time. With UBSan, each file of
  # vector loops would take minutes to compile.
  file(GLOB loops engine/backends/reference/products.cc engine/tensor/*.cc)
  file(GLOB vector_loops engine/backends/cpu/simd/*.cc engine/vision/pixel_loops.cc)
  set(owners TARGET_DIRECTORY inferry_cpu inferry_reference inferry_vision)
  set_source_files_properties(${loops} ${owners}
    PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
  set_source_files_properties(${vector_loops} ${owners}
    PROPERTIES COMPILE_OPTIONS "-O1;-fno-sanitize=undefined" SKIP_PRECOMPILE_HEADERS ON)

  # For all that include RapidJSON.
  set(ignore -fsanitize-ignorelist=${PROJECT_SOURCE_DIR}/tests/ubsan.ignore)
  target_compile_options(inferry_tensor PRIVATE ${ignore})
  if(TARGET inferry_server_base)
    target_compile_options(inferry_server_base PUBLIC ${ignore})
  endif()

  # The parsers report their coverage to libFuzzer. Unlike fuzzer-no-link, this
  # spelling fits the precompiled header.
  foreach(parser tensor graph model onnx import vision text download
                 proto_convert protocol web http console grpc tasks)
    if(TARGET inferry_${parser})
      target_compile_options(inferry_${parser} PRIVATE
        -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
    endif()
  endforeach()
endfunction()
cmake_language(DEFER CALL inferry_adjust_sanitized_targets)
