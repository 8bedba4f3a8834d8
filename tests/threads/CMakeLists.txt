find_package(prometheus-cpp CONFIG REQUIRED)

inferry_test(repository_test DIRS . LIBS fuzz_support inferry_tasks)
set_tests_properties(repository_test PROPERTIES TIMEOUT 300)

# For `make sanitize`. Only the code that shares data between threads is
# compiled again for TSan; the rest comes from the usual libraries.
set(patterns
  engine/base/checkpoint.cc engine/base/ledger.cc engine/base/memory_scope.cc engine/base/waiting_line.cc
  tests/engine/memory/ledger_test.cc
  engine/parallel/*.cc engine/runtime/arena_pool.cc engine/runtime/plan_cache.cc
  engine/runtime/variants.cc
  server/base/*.cc server/scheduling/*.cc server/metrics/*.cc server/repository/*.cc
  server/servables/servable.cc server/servables/ensemble/*.cc server/servables/network/*.cc
  server/servables/members.cc server/servables/pipeline/*.cc server/tasks/*.cc
  tests/server/scheduler_threads_test.cc tests/server/memory_budget_test.cc
  tests/engine/parallel/*.cc tests/threads/*.cc)
set(sources)
foreach(pattern ${patterns})
  file(GLOB found CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${pattern})
  if(NOT found)
    message(FATAL_ERROR "tsan_test lists ${pattern}, which matches no file")
  endif()
  list(APPEND sources ${found})
endforeach()
# These only read files or write the log.
list(FILTER sources EXCLUDE REGEX "/(log|discovery|model_layout|stated_warm_up|triton_config|[a-z_]*signature)\\.cc$")
add_executable(tsan_test EXCLUDE_FROM_ALL ${sources})
# Protobuf must not know, or it lays out its messages unlike those libraries.
target_compile_options(tsan_test PRIVATE
  -O0 -g1 -fsanitize=thread -U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1)
target_link_options(tsan_test PRIVATE -fsanitize=thread)
target_link_libraries(tsan_test PRIVATE
  fuzz_support inferry_admission inferry_tasks prometheus-cpp::core GTest::gmock_main)
set_target_properties(tsan_test PROPERTIES
  EXPORT_COMPILE_COMMANDS OFF RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
