inferry_proto_library(inferry_proto GRPC IMPORT_DIR ${CMAKE_CURRENT_SOURCE_DIR}
  PROTOS inferry/v1/common.proto inferry/v1/models.proto
         inferry/v1/object_detector.proto inferry/v1/predictor.proto)

inferry_proto_library(inferry_health_proto GRPC IMPORT_DIR ${CMAKE_CURRENT_SOURCE_DIR}
  PROTOS grpc/health/v1/health.proto)

inferry_proto_library(inferry_reflection_proto IMPORT_DIR ${CMAKE_CURRENT_SOURCE_DIR}
  PROTOS grpc/reflection/v1/reflection.proto)

inferry_proto_library(inferry_otlp_proto IMPORT_DIR ${CMAKE_CURRENT_SOURCE_DIR}
  PROTOS otlp/traces.proto)

inferry_library(inferry_proto_convert DIRS convert PUBLIC inferry_proto inferry_tensor)

inferry_proto_library(inferry_model_config_proto IMPORT_DIR ${CMAKE_CURRENT_SOURCE_DIR}
  PROTOS inference/model_config.proto)
# It is read once for each model, so quick to build counts for more.
target_compile_options(inferry_model_config_proto PRIVATE -O1)

inferry_proto_library(inferry_inference_proto IMPORT_DIR ${CMAKE_CURRENT_SOURCE_DIR}
  PROTOS inference/grpc_service.proto)
target_link_libraries(inferry_inference_proto PUBLIC inferry_model_config_proto)
