#include "engine/import/mxnet/file_names.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "engine/base/status.h"

namespace inferry::mxnet_import {
namespace {

std::optional<std::string> Before(const std::string& name,
                                  absl::string_view suffix) {
  if (name.size() <= suffix.size() || !absl::EndsWithIgnoreCase(name, suffix))
    return std::nullopt;
  return name.substr(0, name.size() - suffix.size());
}

}  // namespace

std::optional<std::string> PrefixOfSymbol(const std::string& name) {
  return Before(name, kSymbolSuffix);
}

std::optional<std::string> StemOfArchive(const std::string& name) {
  std::optional<std::string> stem = Before(name, ".tar.gz");
  return stem ? stem : Before(name, ".tgz");
}

std::optional<ParamsName> ParseParamsName(const std::string& name) {
  const std::string stem = Before(name, ".params").value_or("");
  const size_t dash = stem.rfind('-');
  if (dash == std::string::npos) return std::nullopt;
  ParamsName parsed = {.prefix = stem.substr(0, dash)};
  const std::string digits = stem.substr(dash + 1);
  if (!std::ranges::all_of(digits, absl::ascii_isdigit) ||
      !absl::SimpleAtoi(digits, &parsed.epoch)) {
    return std::nullopt;
  }
  return parsed;
}

absl::StatusOr<std::string> ChooseSymbol(
    const std::vector<std::string>& names) {
  std::set<std::string> saved;
  for (const std::string& name : names) {
    if (const auto params = ParseParamsName(name)) saved.insert(params->prefix);
  }
  std::vector<std::string> all;
  std::vector<std::string> complete;
  for (const std::string& name : names) {
    const std::optional<std::string> prefix = PrefixOfSymbol(name);
    if (!prefix) continue;
    all.push_back(name);
    // SSD's deploy.py leaves its result beside the training checkpoint.
    if (saved.contains(*prefix) && !saved.contains("deploy_" + *prefix))
      complete.push_back(name);
  }
  const std::vector<std::string>& choices = complete.empty() ? all : complete;
  if (choices.size() == 1) return choices[0];
  if (choices.empty()) {
    return absl::NotFoundError(
        "holds no model: expected PREFIX-symbol.json with PREFIX-NNNN.params");
  }
  return Invalid("holds several models (", absl::StrJoin(choices, ", "), ")");
}

absl::StatusOr<std::string> ChooseParams(const std::vector<std::string>& names,
                                         const std::string& prefix,
                                         std::optional<int> epoch) {
  std::map<int, std::string> saved;
  for (const std::string& name : names) {
    const std::optional<ParamsName> params = ParseParamsName(name);
    if (params && params->prefix == prefix) saved.emplace(params->epoch, name);
  }
  if (saved.empty()) {
    return Invalid("its weights are missing: expected ", prefix,
                   "-NNNN.params beside it, where NNNN is the epoch");
  }
  if (!epoch) return saved.rbegin()->second;
  if (saved.contains(*epoch)) return saved.at(*epoch);
  return Invalid("there are no weights for epoch ", *epoch, "; the first is ",
                 saved.begin()->second, " and the latest ",
                 saved.rbegin()->second);
}

}  // namespace inferry::mxnet_import
