find_package(ONNX CONFIG REQUIRED)
inferry_library(inferry_onnx DIRS onnx PRIVATE inferry_reference onnx_proto)
# It runs once for each node of a model, so quick to build counts for more.
target_compile_options(inferry_onnx PRIVATE -O1)

inferry_library(inferry_import DIRS . hub
  PUBLIC inferry_model
  PRIVATE inferry_model_proto inferry_onnx inferry_graph inferry_reference)
