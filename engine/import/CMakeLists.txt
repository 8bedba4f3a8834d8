find_package(ONNX CONFIG REQUIRED)
# Newer releases export it under a namespace.
inferry_library(inferry_onnx DIRS onnx
  PRIVATE inferry_reference inferry_weights $<IF:$<TARGET_EXISTS:ONNX::onnx_proto>,ONNX::onnx_proto,onnx_proto>)

find_package(FlatBuffers CONFIG REQUIRED)
find_program(FLATC flatc REQUIRED)
set(generated ${PROJECT_BINARY_DIR}/generated/engine/import/tflite)
set(schemas ${CMAKE_CURRENT_SOURCE_DIR}/tflite/schema.fbs ${CMAKE_CURRENT_SOURCE_DIR}/tflite/metadata.fbs)
set(schema_headers ${generated}/schema_generated.h ${generated}/metadata_generated.h)
add_custom_command(OUTPUT ${schema_headers}
  COMMAND ${FLATC} --cpp --scoped-enums -o ${generated} ${schemas}
  DEPENDS ${schemas} VERBATIM)

find_package(LibArchive REQUIRED)
find_package(ZLIB REQUIRED)
inferry_library(inferry_import DIRS . hub mxnet native tflite
  PUBLIC inferry_model
  PRIVATE inferry_model_proto inferry_onnx inferry_graph inferry_reference inferry_text inferry_vision
          inferry_weights LibArchive::LibArchive ZLIB::ZLIB flatbuffers::flatbuffers)
# A target of their own, so that lint gets them without building the engine.
add_custom_target(inferry_tflite_schemas DEPENDS ${schema_headers})
add_dependencies(inferry_import inferry_tflite_schemas)
