// The `inferry` command line. docs/reference/commands.md is made from its help.

#include <CLI/CLI.hpp>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "clients/cli/arguments/command_list.h"
#include "clients/cli/output/text.h"
#include "engine/base/status.h"
#include "flags/manual.h"
#include "flags/variables.h"

namespace inferry::cli {
namespace {

enum ExitCode : uint8_t {
  kSuccess = 0,
  kFailure = 1,
  kBadCommandLine = 2,
  kServerUnavailable = 3,
};

// Only its command line makes `bench` use a server, so that INFERRY_SERVER does
// not change what is measured.
bool TakesItsVariable(const CLI::App& command, const CLI::Option& flag) {
  if (flag.get_positional()) return false;
  if (command.get_name() != "bench") return true;
  const CLI::Option* const server = command.get_option("--server");
  if (&flag == server) return false;
  for (const CLI::Option* needed : flag.get_needs()) {
    if (needed == server) return !server->empty();
  }
  return true;
}

// CLI11 reads the argument "[a, b]" as two values, and ends a command at "++",
// or at a "--" after its first text. A byte that no argument can hold hides
// such a value from it, and each option takes that byte off.
std::vector<std::string> ArgumentsKeptWhole(CLI::App& app, int argc,
                                            char** argv) {
  for (CLI::App* command : app.get_subcommands({})) {
    for (CLI::Option* option : command->get_options()) {
      option->transform([](std::string value) {
        std::erase(value, '\0');
        return value;
      });
    }
  }
  std::vector<std::string> arguments;
  bool are_values = false;
  for (int i = 1; i < argc; ++i) {
    std::string argument = argv[i];
    if (i > 1 && argument == "--" && !std::exchange(are_values, true)) continue;
    if (are_values || argument == "++" ||
        (argument.starts_with('[') && argument.ends_with(']')))
      argument.insert(0, 1, '\0');
    arguments.push_back(std::move(argument));
  }
  return {arguments.rbegin(), arguments.rend()};
}

// Parses the arguments, and runs the command that they choose.
class CommandLine {
 public:
  CommandLine();

  int Execute(int argc, char** argv);

 private:
  CLI::App app_{"Talks to inferry-server, or runs a model without one.",
                "inferry"};
  Options options_;
  std::vector<std::string> variables_;  // Those that took effect.
  Command chosen_ = nullptr;
};

CommandLine::CommandLine() {
  app_.set_version_flag("--version", "inferry " INFERRY_VERSION);
  app_.footer(absl::StrCat(
      "`inferry COMMAND --help` describes a command.\n"
      "Each option has a variable, such as INFERRY_SERVER or INFERRY_TOP_K.\n"
      "Options override variables.\n"
      "--man-page prints the manual page, and --bash-completion a script for "
      "bash.\n"
      "Results go to standard output, and errors to standard error.\n\n",
      kExitCodes));
  app_.require_subcommand(0, 1);

  AddCommands(app_, options_, chosen_);
  AddManualFlags(app_, "inferry-server");
  ReadVariablesWhenParsing(app_, TakesItsVariable, variables_);
}

int CommandLine::Execute(int argc, char** argv) {
  try {
    app_.parse(ArgumentsKeptWhole(app_, argc, argv));
  } catch (const CLI::Success& help_or_version) {
    return app_.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    const bool is_unknown_command =
        argc > 1 && argv[1][0] != '-' && app_.get_subcommands().empty();
    std::cerr << ErrorLines(
        is_unknown_command
            ? absl::StrCat("there is no command \"", Printable(argv[1]), "\"")
            : error.what());
    if (!variables_.empty()) {
      std::cerr << "Set in the environment: " << absl::StrJoin(variables_, ", ")
                << "\n";
    }
    std::cerr << "Add --help to see the usage.\n";
    return kBadCommandLine;
  }
  if (chosen_ == nullptr) {
    std::cerr << app_.help();
    return kBadCommandLine;
  }

  absl::Status status = CatchExceptions([&] { return chosen_(options_); });
  if (!std::cout.flush()) {
    status.Update(absl::DataLossError("cannot write to standard output"));
  }
  if (status.ok()) return kSuccess;
  std::cerr << ErrorLines(status.message());
  if (absl::IsUnauthenticated(status)) {
    std::cerr << "Give the token with --token-file or in INFERRY_TOKEN.\n";
  }
  return absl::IsUnavailable(status) ? kServerUnavailable : kFailure;
}

}  // namespace
}  // namespace inferry::cli

int main(int argc, char** argv) {
  return inferry::cli::CommandLine().Execute(argc, argv);
}
