#include "engine/import/onnx/export_faults.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>
#include <variant>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"

namespace inferry::onnx_import {
namespace {

constexpr const char* kClassifier = "ai.onnx.ml.TreeEnsembleClassifier";
constexpr const char* kRegressor = "ai.onnx.ml.TreeEnsembleRegressor";

// The different whole numbers in the attribute `name`.
std::set<int64_t> Distinct(const NodeDef& node, const char* name) {
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end()) return {};
  if (const auto* one = std::get_if<int64_t>(&found->second)) return {*one};
  const auto* list = std::get_if<Shape>(&found->second);
  if (list == nullptr) return {};
  return {list->begin(), list->end()};
}

int64_t CountTrees(const NodeDef& node) {
  return std::ssize(Distinct(node, "nodes_treeids"));
}

// XGBoost grows a tree for each target in turn, and onnxmltools has them all
// vote for the first. Its other converters, and skl2onnx, list hit rates.
absl::Status CheckTargets(const NodeDef& node) {
  if (node.type != kRegressor ||
      !node.name.starts_with("TreeEnsembleRegressor") ||
      node.attributes.contains("nodes_hitrates")) {
    return absl::OkStatus();
  }
  const std::set<int64_t> stated = Distinct(node, "n_targets");
  const int64_t targets = stated.empty() ? 0 : *stated.begin();
  if (targets < 2 || CountTrees(node) % targets != 0 ||
      Distinct(node, "target_ids") != std::set<int64_t>{0}) {
    return absl::OkStatus();
  }
  return Invalid(node.Label(), ": every tree votes for the first of ", targets,
                 " targets, as in onnxmltools' faulty export of an XGBoost "
                 "regressor; train and export a model for each target");
}

// onnxmltools divides a LightGBM random forest by 100, whatever its size, and a
// classifier's only after the sigmoid.
absl::Status CheckForestMeans(const GraphDef& graph) {
  constexpr double kDivisor = 100;
  constexpr std::array kLinks = {"Cast", "Sum",
                                 "ai.onnx.ml.ArrayFeatureExtractor"};
  const auto is_divisor = [&](const std::string& name) {
    const auto found = graph.initializers.find(name);
    return name.starts_with("denominator") &&
           found != graph.initializers.end() && found->second.ok() &&
           found->second->size() == 1 &&
           ToVector<double>(*found->second)[0] == kDivisor;
  };
  struct Total {
    double trees = 0;
    bool is_probability = false;
  };
  std::map<std::string, Total> totals;  // By the values that hold them.
  for (const NodeDef& node : graph.nodes) {
    Total total;
    for (const std::string& input : node.inputs) {
      const auto found = totals.find(input);
      if (found == totals.end()) continue;
      total.trees += found->second.trees;
      total.is_probability |= found->second.is_probability;
    }
    if (node.type == "Div" && total.trees > 0 &&
        is_divisor(node.inputs.back())) {
      if (total.is_probability) {
        return Invalid(node.Label(),
                       ": it divides a probability by 100, so the first class "
                       "always wins, as in onnxmltools' faulty export of a "
                       "LightGBM random forest; use another boosting_type");
      }
      if (total.trees != kDivisor) {
        return Invalid(node.Label(), ": it divides the sum of ", total.trees,
                       " trees by 100, as in onnxmltools' faulty export of a "
                       "LightGBM random forest; train exactly 100 trees");
      }
    }
    if ((node.type == kClassifier || node.type == kRegressor) &&
        absl::StrContains(absl::AsciiStrToLower(node.name), "lgbm")) {
      total = {static_cast<double>(CountTrees(node)), node.type == kClassifier};
    } else if (total.trees == 0 || std::ranges::count(kLinks, node.type) == 0) {
      continue;
    }
    for (const std::string& output : node.outputs) totals[output] = total;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckExport(const GraphDef& graph) {
  for (const NodeDef& node : graph.nodes) RETURN_IF_ERROR(CheckTargets(node));
  return CheckForestMeans(graph);
}

}  // namespace inferry::onnx_import
