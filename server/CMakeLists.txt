find_package(Boost CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(RapidJSON CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

inferry_library(inferry_server_base DIRS base net
  PUBLIC inferry_tensor PRIVATE Boost::headers spdlog::spdlog)
inferry_library(inferry_scheduling DIRS scheduling PUBLIC inferry_parallel inferry_server_base)
inferry_library(inferry_metrics DIRS metrics
  PUBLIC inferry_server_base PRIVATE prometheus-cpp::core)
inferry_library(inferry_telemetry DIRS telemetry
  PUBLIC inferry_metrics inferry_server_base PRIVATE inferry_otlp_proto CURL::libcurl)
inferry_library(inferry_admission DIRS access admission
  PUBLIC inferry_telemetry PRIVATE OpenSSL::SSL)
inferry_library(inferry_tasks DIRS servables servables/ensemble servables/network servables/pipeline repository tasks
  PUBLIC inferry_scheduling inferry_metrics inferry_server_base
         inferry_compile inferry_import inferry_model_config_proto inferry_runtime inferry_text inferry_vision
  PRIVATE absl::str_format inferry_download)
# Only its messages are used.
set(v1_messages $<LINK_ONLY:inferry_proto>)
inferry_library(inferry_protocol DIRS protocol
  PUBLIC inferry_inference_proto inferry_tasks PRIVATE ${v1_messages} inferry_proto_convert)
inferry_library(inferry_web DIRS web PUBLIC inferry_server_base)

inferry_library(inferry_http DIRS http http/text
  PUBLIC inferry_admission inferry_protocol inferry_web
  PRIVATE ${v1_messages} inferry_proto_convert Boost::headers OpenSSL::SSL Threads::Threads ZLIB::ZLIB)
inferry_library(inferry_console DIRS console PUBLIC inferry_tasks inferry_telemetry inferry_web)
file(GLOB page CONFIGURE_DEPENDS console/page/*)
set(embedded_page ${PROJECT_BINARY_DIR}/generated/console_page.cc)
add_custom_command(OUTPUT ${embedded_page}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded_page} -P ${CMAKE_CURRENT_SOURCE_DIR}/console/embed.cmake
  DEPENDS console/embed.cmake ${page} VERBATIM)
target_sources(inferry_console PRIVATE ${embedded_page})
inferry_library(inferry_grpc DIRS grpc
  PUBLIC inferry_admission inferry_protocol
  PRIVATE inferry_health_proto inferry_memory inferry_proto_convert inferry_reflection_proto)

add_executable(inferry-server main.cc server.cc stop_signal.cc
  flags/command_line.cc flags/guard_flags.cc flags/trace_settings.cc flags/triton_flags.cc)
target_sources(inferry-server PRIVATE counted_heap.cc)
add_dependencies(inferry-server inferry_gpu_drivers)
target_compile_definitions(inferry-server PRIVATE INFERRY_VERSION="${PROJECT_VERSION}")
target_link_libraries(inferry-server PRIVATE
  inferry_console inferry_grpc inferry_http inferry_flags absl::synchronization CLI11::CLI11)

# Flags, metadata and statistics take no time, but optimising their code does. Not -O0:
# the linker would take their copies of std::string for the whole process, gRPC included.
set_source_files_properties(flags/command_line.cc flags/guard_flags.cc grpc/models_methods.cc
  grpc/protocol_methods.cc grpc/reflection_methods.cc protocol/control.cc
  flags/trace_settings.cc http/openapi.cc http/routes.cc http/schema.cc http/text/tei_docs.cc
  PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
