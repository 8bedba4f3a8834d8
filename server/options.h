// The command line of inferry-server.

#ifndef SERVER_OPTIONS_H_
#define SERVER_OPTIONS_H_

#include <optional>
#include <string>
#include <vector>

#include "engine/tensor/precision.h"

namespace inferry {

inline constexpr const char* kVersion = INFERRY_VERSION;

struct ServerOptions {
  std::vector<std::string> paths;
  std::string model_repository;
  std::string context = "cpu";
  Precision precision = Precision::kF32;
  int threads = 0;
  int fixed_batch_size = 0;
  int fixed_batch_threads = 0;
  std::string host = "127.0.0.1";
  int http_port = 8000;
  int grpc_port = 8001;
  int metrics_port = 8002;
};

// Fills in `options`. After printing the help, the version or a usage error, it
// gives the code to exit with.
std::optional<int> ParseOptions(int argc, char** argv, ServerOptions& options);

}  // namespace inferry

#endif  // SERVER_OPTIONS_H_
