#include "flags/variables.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "flags/kinds.h"

// CLI11's own envname() has no lists, does not name the variable at fault, and
// in newer releases silently drops a value that fails its check.

namespace inferry {
namespace {

struct Setting {
  CLI::Option* flag;
  std::string variable;
  std::string text;
};

std::optional<Setting> SettingOf(CLI::Option& flag) {
  for (const std::string& variable : VariablesOf(flag)) {
    const char* value = std::getenv(variable.c_str());
    if (value == nullptr) continue;
    const std::string text(absl::StripAsciiWhitespace(value));
    // A slip in a template must not switch off TLS or tokens.
    if (text.empty() && ValueNameOf(flag) != "FILE") continue;
    if (!IsServiceLink(variable, text)) return Setting{&flag, variable, text};
  }
  return std::nullopt;
}

bool IsOpen(const CLI::App& command, const CLI::Option& flag) {
  return IsSetting(command, flag) && flag.empty() &&
         std::ranges::all_of(flag.get_excludes(), &CLI::Option::empty);
}

void Apply(const Setting& setting) {
  CLI::Option& flag = *setting.flag;
  try {
    if (IsRepeatable(flag)) {
      for (const absl::string_view value :
           absl::StrSplit(setting.text, ',', absl::SkipWhitespace())) {
        flag.add_result(std::string(absl::StripAsciiWhitespace(value)));
      }
      if (flag.empty()) return;
    } else {
      flag.add_result(setting.text);
    }
    flag.run_callback();
  } catch (const CLI::ParseError& error) {
    throw CLI::ValidationError(
        setting.variable, IsSwitch(flag)
                              ? "expected true or false, not " + setting.text
                              : error.what());
  }
}

void ReadVariables(CLI::App& app, const TakesVariable& takes,
                   std::vector<std::string>& used) {
  std::vector<CLI::App*> commands = app.get_subcommands();
  commands.push_back(&app);
  std::vector<Setting> settings;
  for (CLI::App* command : commands) {
    // A bad variable must not stand in the way of the help.
    if (!command->get_help_ptr()->empty()) return;
    for (CLI::Option* flag : command->get_options()) {
      if (!IsOpen(*command, *flag) || !takes(*command, *flag)) continue;
      if (const auto setting = SettingOf(*flag)) settings.push_back(*setting);
    }
  }
  for (const Setting& setting : settings) Apply(setting);
  for (const Setting& setting : settings) used.push_back(setting.variable);
}

}  // namespace

std::vector<std::string> VariablesOf(const CLI::Option& flag) {
  std::vector<std::string> names = flag.get_lnames();
  if (names.empty()) names.push_back(flag.get_name());
  for (std::string& name : names) {
    name = "INFERRY_" +
           absl::AsciiStrToUpper(absl::StrReplaceAll(name, {{"-", "_"}}));
  }
  return names;
}

bool IsServiceLink(const std::string& variable, const std::string& text) {
  if (variable.ends_with("_PORT") &&
      (text.starts_with("tcp://") || text.starts_with("udp://") ||
       text.starts_with("sctp://"))) {
    return true;
  }
  const std::size_t port = variable.rfind("_PORT_");
  return (port != std::string::npos &&
          absl::ascii_isdigit(variable[port + std::strlen("_PORT_")])) ||
         variable.ends_with("_SERVICE_HOST") ||
         absl::StrContains(variable, "_SERVICE_PORT");
}

void ReadVariablesWhenParsing(CLI::App& app, const TakesVariable& takes,
                              std::vector<std::string>& used) {
  // CLI11's one hook between reading the arguments and checking which flags
  // are required is the callback of a flag, here a hidden one.
  app.add_option_function<std::string>(
         "--read-variables",
         [&app, takes, &used](const std::string&) {
           ReadVariables(app, takes, used);
         })
      ->force_callback()
      ->group("");
}

}  // namespace inferry
