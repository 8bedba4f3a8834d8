find_package(ONNX CONFIG REQUIRED)
# Newer releases export it under a namespace.
inferry_library(inferry_onnx DIRS onnx
  PRIVATE inferry_reference $<IF:$<TARGET_EXISTS:ONNX::onnx_proto>,ONNX::onnx_proto,onnx_proto>)
# It runs once for each node of a model, so quick to build counts for more.
target_compile_options(inferry_onnx PRIVATE -O1)

find_package(FlatBuffers CONFIG REQUIRED)
find_package(LibArchive REQUIRED)
find_package(ZLIB REQUIRED)
inferry_library(inferry_import DIRS . hub mxnet native tflite
  PUBLIC inferry_model
  PRIVATE inferry_model_proto inferry_onnx inferry_graph inferry_reference inferry_vision
          LibArchive::LibArchive ZLIB::ZLIB flatbuffers::flatbuffers)
target_compile_options(inferry_import PRIVATE -O1)
