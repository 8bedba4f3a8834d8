add_subdirectory(model)
add_subdirectory(vision)
add_subdirectory(import)

inferry_test(engine_test DIRS support tensor parallel graph memory passes runtime
  LIBS inferry_memory inferry_passes inferry_reference inferry_runtime)
add_subdirectory(cpu)
