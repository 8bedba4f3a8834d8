add_subdirectory(model)
add_subdirectory(vision)
add_subdirectory(import)

inferry_library(engine_test_support DIRS support PUBLIC inferry_reference inferry_runtime)
set_target_properties(engine_test_support PROPERTIES EXCLUDE_FROM_ALL ON)
inferry_test(engine_test DIRS tensor parallel graph memory passes runtime
  LIBS engine_test_support inferry_memory inferry_passes inferry_weights)
inferry_test(quantize_test DIRS quantize LIBS inferry_quantize inferry_model_proto)
add_subdirectory(cpu)
add_subdirectory(gpu)
