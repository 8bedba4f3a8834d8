#include "engine/import/onnx/domains.h"

#include <algorithm>

#include "engine/base/status.h"

namespace inferry::onnx_import {
namespace {

constexpr int64_t kNewestClassicalOpset = 5;

bool IsClassical(const NodeDef& node) {
  return node.type.starts_with("ai.onnx.ml.");
}

}  // namespace

absl::Status CheckDomains(const ModelDef& model) {
  const std::vector<NodeDef>& nodes = model.graph.nodes;
  for (const NodeDef& node : nodes) {
    if (node.type.starts_with("com.microsoft.nchwc.") ||
        node.type.starts_with("com.ms.internal.nhwc.")) {
      return Unsupported(
          node.Label(),
          " is in a layout that ONNX Runtime chose for one machine; serve the "
          "original file, or save it with ORT_ENABLE_EXTENDED in place of "
          "ORT_ENABLE_ALL");
    }
  }
  // ONNX Runtime lists every domain that it knows, used or not.
  const auto opset = model.domain_opsets.find("ai.onnx.ml");
  if (opset != model.domain_opsets.end() &&
      opset->second > kNewestClassicalOpset &&
      std::ranges::any_of(nodes, IsClassical)) {
    return Unsupported("opset ", opset->second,
                       " of ai.onnx.ml is not supported; export the model to ",
                       kNewestClassicalOpset, " or an earlier one");
  }
  return absl::OkStatus();
}

bool IsAllClassical(const ModelDef& model) {
  return std::ranges::any_of(model.graph.nodes, IsClassical) &&
         std::ranges::all_of(model.graph.nodes, [](const NodeDef& node) {
           return IsClassical(node) || node.type == "Identity";
         });
}

}  // namespace inferry::onnx_import
