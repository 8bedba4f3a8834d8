inferry_library(inferry_import DIRS . hub
  PUBLIC inferry_model
  PRIVATE inferry_model_proto $<TARGET_NAME_IF_EXISTS:inferry_onnx> inferry_graph inferry_reference)
