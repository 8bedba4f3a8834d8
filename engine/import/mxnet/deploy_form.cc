#include "engine/import/mxnet/deploy_form.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

void DetachLabels(Symbol& symbol) {
  for (SymbolNode& node : symbol.nodes) {
    if (node.is_variable()) continue;
    const absl::StatusOr<const Operator*> found = FindOperator(node.op);
    const int label = found.ok() ? (*found)->label_input : -1;
    if (label >= 0 && label < std::ssize(node.inputs))
      node.inputs[label].node = kNoNode;
  }
}

// By node: whether it is, or is computed from, one that `is_source` picks.
std::vector<bool> Dependents(
    const Symbol& symbol,
    absl::FunctionRef<bool(const SymbolNode&)> is_source) {
  std::vector<bool> depends;
  for (const SymbolNode& node : symbol.nodes) {
    const auto marked = [&](const Entry& input) {
      return input.node != kNoNode && depends[input.node];
    };
    depends.push_back(is_source(node) ||
                      std::ranges::any_of(node.inputs, marked));
  }
  return depends;
}

void ServeDetectionOfTrainingSsd(Symbol& symbol) {
  const std::vector<bool> trains = Dependents(
      symbol,
      [](const SymbolNode& node) { return node.Is({"MultiBoxTarget"}); });
  const auto is_training = [&](const Entry& head) { return trains[head.node]; };
  if (std::ranges::none_of(symbol.heads, is_training)) return;
  std::vector<Entry> detections;
  for (int i = 0; i < std::ssize(symbol.nodes); ++i) {
    if (symbol.nodes[i].Is({"MultiBoxDetection"})) detections.push_back({i});
  }
  if (!detections.empty()) symbol.heads = std::move(detections);
}

void DropLossesThatNeedLabels(Symbol& symbol,
                              const std::set<std::string>& supplied) {
  const std::vector<bool> needs_label =
      Dependents(symbol, [&](const SymbolNode& node) {
        return node.is_variable() && absl::EndsWith(node.name, "label") &&
               !supplied.contains(node.name);
      });
  std::vector<Entry> heads = symbol.heads;
  std::erase_if(heads, [&](const Entry& head) {
    return needs_label[head.node] &&
           symbol.nodes[head.node].Is({"MakeLoss", "make_loss"});
  });
  if (!heads.empty()) symbol.heads = std::move(heads);
}

Symbol WithoutDeadNodes(Symbol symbol) {
  std::vector<bool> needed(symbol.nodes.size());
  for (const Entry& head : symbol.heads) needed[head.node] = true;
  for (size_t i = needed.size(); i-- > 0;) {
    for (const Entry& input : symbol.nodes[i].inputs) {
      if (needed[i] && input.node != kNoNode) needed[input.node] = true;
    }
  }
  Symbol live = {.heads = symbol.heads};
  std::vector<int> places(needed.size());
  for (size_t i = 0; i < needed.size(); ++i) {
    if (!needed[i]) continue;
    places[i] = static_cast<int>(live.nodes.size());
    live.nodes.push_back(std::move(symbol.nodes[i]));
    for (Entry& input : live.nodes.back().inputs) {
      if (input.node != kNoNode) input.node = places[input.node];
    }
  }
  for (Entry& head : live.heads) head.node = places[head.node];
  return live;
}

absl::Status CheckOperators(const Symbol& symbol) {
  std::set<std::string> seen;
  std::vector<std::string> faults;
  for (const SymbolNode& node : symbol.nodes) {
    if (node.is_variable() || !seen.insert(node.op).second) continue;
    const absl::Status status = FindOperator(node.op).status();
    if (status.ok()) continue;
    faults.push_back(
        absl::StrCat(status.message(), " (node \"", node.name, "\")"));
  }
  return faults.empty() ? absl::OkStatus()
                        : Unsupported(absl::StrJoin(faults, "; "));
}

}  // namespace

absl::StatusOr<Symbol> DeployForm(Symbol symbol,
                                  const std::set<std::string>& supplied) {
  DetachLabels(symbol);
  ServeDetectionOfTrainingSsd(symbol);
  DropLossesThatNeedLabels(symbol, supplied);
  symbol = WithoutDeadNodes(std::move(symbol));
  RETURN_IF_ERROR(CheckOperators(symbol));
  return symbol;
}

}  // namespace inferry::mxnet_import
