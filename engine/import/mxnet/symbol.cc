#include "engine/import/mxnet/symbol.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/strip.h"
#include "engine/base/status.h"
#include "engine/model/json.h"

namespace inferry::mxnet_import {
namespace {

// Versions are written as 10901 for 1.9.1. Files before 0.9 name none.
constexpr int64_t kUnstatedVersion = 800;
constexpr int64_t kOptionalAxisVersion = 905;

// `places` has the place in the Symbol of each node of the file so far.
absl::StatusOr<std::vector<Entry>> ReadEntries(const Json& list,
                                               const std::vector<int>& places) {
  std::vector<Entry> entries;
  for (const Json& item : list.Items()) {
    const std::vector<Json> numbers = item.Items();
    const int64_t node = numbers.size() < 2 ? -1 : numbers[0].Int(-1);
    const int64_t output = numbers.size() < 2 ? -1 : numbers[1].Int(-1);
    if (node < 0 || node >= std::ssize(places) || output < 0 ||
        output > std::numeric_limits<int>::max()) {
      return Invalid(item.key_path(),
                     " must be [node, output], for one of the ", places.size(),
                     " nodes before it");
    }
    entries.push_back({places[node], static_cast<int>(output)});
  }
  return entries;
}

Attributes ReadAttributes(const Json& node) {
  Attributes attributes;
  for (const char* generation : {"attr", "param", "attrs"}) {
    const Json object = node[generation];
    for (const std::string& key : object.Keys()) {
      const Json value = object[key];
      attributes[key] = value.is_string() ? value.String() : value.Dump();
    }
  }
  return attributes;
}

// Adds to `symbol` the variables that the node's generation left implicit.
void Upgrade(SymbolNode& node, int64_t version, Symbol& symbol) {
  if (node.Is({"BatchNorm", "BatchNorm_v1", "CuDNNBatchNorm"}) &&
      node.inputs.size() == 3) {
    for (const char* suffix : {"_moving_mean", "_moving_var"}) {
      node.inputs.push_back({static_cast<int>(symbol.nodes.size())});
      symbol.nodes.push_back({.op = "null", .name = node.name + suffix});
    }
  }
  if (version < kOptionalAxisVersion && node.Is({"argmax", "argmin"})) {
    const auto axis = node.attributes.find("axis");
    if (axis != node.attributes.end() && axis->second == "-1")
      node.attributes.erase(axis);
  }
}

}  // namespace

bool SymbolNode::Is(std::initializer_list<absl::string_view> names) const {
  return std::ranges::count(names, absl::StripPrefix(op, "_contrib_")) > 0;
}

absl::StatusOr<Symbol> ParseSymbol(const std::string& text) {
  ASSIGN_OR_RETURN(const Json json, Json::Parse(text));
  if (!json["nodes"].is_list() || !json["heads"].is_list())
    return Invalid("expected an MXNet symbol, with lists of nodes and heads");
  const std::vector<Json> stated = json["attrs"]["mxnet_version"].Items();
  const int64_t version =
      stated.empty() ? kUnstatedVersion : stated.back().Int(kUnstatedVersion);
  Symbol symbol;
  std::vector<int> places;
  for (const Json& item : json["nodes"].Items()) {
    SymbolNode node = {.op = item["op"].String(),
                       .name = item["name"].String(),
                       .attributes = ReadAttributes(item)};
    RETURN_IF_ERROR(json.status());
    if (node.op.empty()) return Invalid(item.key_path(), " has no op");
    ASSIGN_OR_RETURN(node.inputs, ReadEntries(item["inputs"], places));
    if (node.is_variable() && !node.inputs.empty())
      return Invalid(item.key_path(), " is a variable, but has inputs");
    Upgrade(node, version, symbol);
    places.push_back(static_cast<int>(symbol.nodes.size()));
    symbol.nodes.push_back(std::move(node));
  }
  ASSIGN_OR_RETURN(symbol.heads, ReadEntries(json["heads"], places));
  RETURN_IF_ERROR(json.status());
  if (symbol.heads.empty()) return Invalid("the symbol has no heads");
  return symbol;
}

}  // namespace inferry::mxnet_import
