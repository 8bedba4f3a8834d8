// The command line of inferry-server.

#ifndef SERVER_OPTIONS_H_
#define SERVER_OPTIONS_H_

#include <optional>
#include <string>
#include <vector>

#include "engine/tensor/precision.h"
#include "server/repository/repository.h"

namespace inferry {

inline constexpr const char* kVersion = INFERRY_VERSION;

struct PortOptions {
  int number = 0;
  bool is_open = true;
  std::string host;  // Empty for the server's.
};

struct ServerOptions {
  RepositoryOptions repository;
  bool strict_readiness = false;
  std::string id = "inferry";
  std::string context = "cpu";
  Precision precision = Precision::kF32;
  int threads = 0;
  int fixed_batch_size = 0;
  int fixed_batch_threads = 0;
  std::string host = "127.0.0.1";
  PortOptions http = {.number = 8000};
  PortOptions grpc = {.number = 8001};
  PortOptions metrics = {.number = 8002};
  int http_threads = 0;  // 0 follows `threads`.
  bool grpc_compression = false;
  // Those of Triton's that were given, and mean nothing here.
  std::vector<std::string> idle_flags;
};

// Fills in `options`. After printing the help, the version or a usage error, it
// gives the code to exit with.
std::optional<int> ParseOptions(int argc, char** argv, ServerOptions& options);

}  // namespace inferry

#endif  // SERVER_OPTIONS_H_
