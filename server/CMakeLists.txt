find_package(Boost CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)

inferry_library(inferry_server_base DIRS base
  PUBLIC inferry_tensor PRIVATE Boost::headers spdlog::spdlog)
inferry_library(inferry_batching DIRS batching PUBLIC inferry_parallel)
inferry_library(inferry_metrics DIRS metrics
  PUBLIC inferry_tensor PRIVATE prometheus-cpp::core)
inferry_library(inferry_tasks DIRS repository tasks
  PUBLIC inferry_batching inferry_metrics inferry_server_base
         inferry_import inferry_runtime inferry_vision
  PRIVATE absl::str_format)
inferry_library(inferry_http DIRS http
  PUBLIC inferry_tensor PRIVATE Boost::headers Threads::Threads)
inferry_library(inferry_grpc DIRS grpc
  PUBLIC inferry_http inferry_tasks
  PRIVATE inferry_health_proto inferry_proto_convert gRPC::grpc++_reflection)

add_executable(inferry-server main.cc options.cc server.cc stop_signal.cc)
add_dependencies(inferry-server inferry_gpu_drivers)
target_compile_definitions(inferry-server PRIVATE INFERRY_VERSION="${PROJECT_VERSION}")
target_link_libraries(inferry-server PRIVATE inferry_grpc absl::synchronization CLI11::CLI11)

# Parsing flags and answering probes take no time, but optimising them does.
set_source_files_properties(options.cc http/http_server.cc
  PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
