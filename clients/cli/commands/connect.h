// The client that a command's options ask for. Thread-safe.

#ifndef CLIENTS_CLI_COMMANDS_CONNECT_H_
#define CLIENTS_CLI_COMMANDS_CONNECT_H_

#include <chrono>

#include "clients/cli/commands/commands.h"
#include "clients/cpp/client.h"

namespace inferry::cli {

inline Client Connect(const Options& options) {
  return Client(options.server, options.timeout,
                options.retries.value_or(Client::kDefaultRetries))
      .WithModelVersion(options.model_version);
}

// Retries would hide the failures that a benchmark counts.
inline Client ConnectForBench(const Options& options) {
  return Client(options.server,
                options.timeout.value_or(std::chrono::seconds(30)),
                /*retries=*/0)
      .WithModelVersion(options.model_version);
}

}  // namespace inferry::cli

#endif  // CLIENTS_CLI_COMMANDS_CONNECT_H_
