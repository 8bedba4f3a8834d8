find_package(Boost CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(Freetype REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_file(INFERRY_LABEL_FONT DejaVuSans.ttf NO_CMAKE_FIND_ROOT_PATH REQUIRED
  PATHS /usr/share/fonts PATH_SUFFIXES truetype/dejavu dejavu-sans-fonts TTF
  DOC "The font file that `inferry detect --draw` reads when it runs")

inferry_library(inferry_client DIRS cpp PUBLIC inferry_proto_convert PRIVATE OpenSSL::Crypto)
inferry_public_header(inferry_client inferry/client.h
  clients/cpp/client.h proto/convert/tensor_proto.h)

inferry_library(inferry_cli_output DIRS cli/output
  PUBLIC inferry_tensor
  PRIVATE inferry_vision absl::str_format Boost::headers Freetype::Freetype nlohmann_json::nlohmann_json)
target_compile_definitions(inferry_cli_output PRIVATE INFERRY_LABEL_FONT="${INFERRY_LABEL_FONT}")

inferry_library(inferry_cli_commands DIRS cli/commands
  PUBLIC inferry_cli_output
  PRIVATE inferry_client inferry_compile inferry_download inferry_import inferry_proto_convert inferry_quantize inferry_runtime inferry_vision)

file(GLOB argument_sources CONFIGURE_DEPENDS cli/arguments/*.cc)
add_executable(inferry cli/main.cc ${argument_sources})
add_dependencies(inferry inferry_gpu_drivers)
target_compile_definitions(inferry PRIVATE INFERRY_VERSION="${PROJECT_VERSION}")
# Parsing a command line is not worth the time that optimising CLI11 takes.
target_compile_options(inferry PRIVATE -O0)
target_link_libraries(inferry PRIVATE inferry_cli_commands inferry_flags CLI11::CLI11)
