// The options that several commands have. Each function declares some in `app`,
// whose parsing writes them into `options`, which must outlive it.
// Thread-compatible.

#ifndef CLIENTS_CLI_ARGUMENTS_SHARED_OPTIONS_H_
#define CLIENTS_CLI_ARGUMENTS_SHARED_OPTIONS_H_

#include <CLI/CLI.hpp>
#include <string>

#include "clients/cli/commands/commands.h"

namespace inferry::cli {

void AddServer(CLI::App& app, Options& options);
void AddAccess(CLI::App& app, Options& options);
CLI::Option* AddTimeout(CLI::App& app, Options& options,
                        const std::string& usual);
void AddModelName(CLI::App& app, Options& options);
CLI::Option* AddModelVersion(CLI::App& app, Options& options);
void AddModelPath(CLI::App& app, Options& options);
CLI::Option* AddPictures(CLI::App& app, Options& options,
                         const std::string& top_k_help);
CLI::Option* AddTexts(CLI::App& app, Options& options, const std::string& name,
                      const std::string& help);
void AddSeededInputs(CLI::App& app, Options& options);
void AddTensors(CLI::App& app, Options& options);
void AddContext(CLI::App& app, Options& options);
CLI::Option* AddThreads(CLI::App& app, Options& options);

}  // namespace inferry::cli

#endif  // CLIENTS_CLI_ARGUMENTS_SHARED_OPTIONS_H_
