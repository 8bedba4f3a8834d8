find_package(GTest CONFIG REQUIRED)
add_custom_target(tests)

add_subdirectory(engine)
add_subdirectory(bench)
if(INFERRY_BUILD_PROGRAMS)
  add_subdirectory(server)
  add_subdirectory(clients)
endif()
