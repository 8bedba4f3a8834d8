// prefix-symbol.json, in every generation of the format. Plain values; the
// functions are thread-safe.

#ifndef ENGINE_IMPORT_MXNET_SYMBOL_H_
#define ENGINE_IMPORT_MXNET_SYMBOL_H_

#include <initializer_list>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/import/mxnet/node_view.h"

namespace inferry::mxnet_import {

// One output of a node.
struct Entry {
  int node = 0;
  int output = 0;
};

struct SymbolNode {
  bool is_variable() const { return op == "null"; }
  // Whether `op` is one of `names`, with or without "_contrib_" before it.
  bool Is(std::initializer_list<absl::string_view> names) const;

  std::string op;
  std::string name;
  Attributes attributes;
  std::vector<Entry> inputs;  // Of earlier nodes.
};

struct Symbol {
  std::vector<SymbolNode> nodes;
  std::vector<Entry> heads;  // At least one.
};

// Brings an old file up to date, as MXNet 1.9 does when it loads one.
absl::StatusOr<Symbol> ParseSymbol(const std::string& text);

}  // namespace inferry::mxnet_import

#endif  // ENGINE_IMPORT_MXNET_SYMBOL_H_
