find_package(nlohmann_json CONFIG REQUIRED)

inferry_proto_library(inferry_model_proto PROTOS engine/model/config.proto)
inferry_library(inferry_model DIRS .
  PUBLIC inferry_tensor nlohmann_json::nlohmann_json PRIVATE inferry_model_proto)
