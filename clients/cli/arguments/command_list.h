// The commands of `inferry`, each with its options. Thread-compatible.

#ifndef CLIENTS_CLI_ARGUMENTS_COMMAND_LIST_H_
#define CLIENTS_CLI_ARGUMENTS_COMMAND_LIST_H_

#include <CLI/CLI.hpp>

#include "absl/status/status.h"
#include "clients/cli/commands/commands.h"

namespace inferry::cli {

inline constexpr char kExitCodes[] =
    "Exit codes: 0 success, 1 a bad model, picture or tensor,\n"
    "2 a bad command line, 3 the server is unavailable.";

using Command = absl::Status (*)(const Options&);

// Parsing `app` then fills `options` and sets `chosen`, which must outlive it.
void AddCommands(CLI::App& app, Options& options, Command& chosen);

}  // namespace inferry::cli

#endif  // CLIENTS_CLI_ARGUMENTS_COMMAND_LIST_H_
