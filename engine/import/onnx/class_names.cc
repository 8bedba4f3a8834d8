#include "engine/import/onnx/class_names.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "engine/base/status.h"
#include "engine/base/text_file.h"
#include "engine/graph/idioms.h"
#include "engine/import/onnx/node_order.h"
#include "engine/model/labels.h"
#include "engine/tensor/convert.h"

namespace inferry::onnx_import {
namespace {

using Names = std::vector<std::string>;

constexpr const char* kZipMap = "ai.onnx.ml.ZipMap";
constexpr const char* kEncoder = "ai.onnx.ml.LabelEncoder";
constexpr const char* kExtractor = "ai.onnx.ml.ArrayFeatureExtractor";
constexpr const char* kAdvice = "; train the model on whole-number classes";
constexpr int64_t kStringTypeCode = 8;

// Where an operator lists names, and where it would list numbers.
struct Listing {
  const char* type;
  const char* names;
  const char* numbers;
};

constexpr auto kListings = std::to_array<Listing>({
    {kEncoder, "values_strings", "values_int64s"},
    {kZipMap, "classlabels_strings", "classlabels_int64s"},
    {"ai.onnx.ml.LinearClassifier", "classlabels_strings", "classlabels_ints"},
    {"ai.onnx.ml.SVMClassifier", "classlabels_strings", "classlabels_ints"},
    {"ai.onnx.ml.TreeEnsembleClassifier", "classlabels_strings",
     "classlabels_int64s"},
});

// These only move the elements of their first input.
constexpr std::array kMovements = {kExtractor, "Flatten", "Gather",
                                   "Identity", "Reshape", "Squeeze",
                                   "Unsqueeze"};

template <typename T>
const T* AttributeOf(const NodeDef& node, const char* name) {
  const auto found = node.attributes.find(name);
  return found == node.attributes.end() ? nullptr
                                        : std::get_if<T>(&found->second);
}

class Numbering {
 public:
  explicit Numbering(GraphDef& graph) : graph_(graph) {}

  absl::StatusOr<Names> Run() && {
    for (NodeDef& node : graph_.nodes)
      RETURN_IF_ERROR(Annotate(Visit(node), node.Label()));
    for (std::string& output : graph_.outputs)
      RETURN_IF_ERROR(MarkAsIndex(output));
    return std::move(classes_);
  }

 private:
  // All lists must be one, or a number would not say which name it stands for.
  absl::StatusOr<Shape> Number(const Names& names) {
    if (!classes_.empty() && classes_ != names)
      return Unsupported("the model has two lists of class names", kAdvice);
    if (std::ssize(names) > kMaxLabels || !std::ranges::all_of(names, IsUtf8))
      return Invalid("expected at most ", kMaxLabels, " class names, in UTF-8");
    classes_ = names;
    return AxisRange(0, std::ssize(names));
  }

  absl::Status NumberAttribute(NodeDef& node) {
    const auto* listing =
        std::ranges::find(kListings, node.type, &Listing::type);
    if (listing == kListings.end()) return absl::OkStatus();
    const auto* names = AttributeOf<Names>(node, listing->names);
    if (names == nullptr) return absl::OkStatus();
    if (!names->empty()) {
      ASSIGN_OR_RETURN(node.attributes[listing->numbers], Number(*names));
      if (node.type != kZipMap) MarkOutput(node);
      if (node.type == kEncoder) {
        node.attributes.erase("default_tensor");
        node.attributes.erase("default_int64");
      }
    }
    node.attributes.erase(listing->names);
    return absl::OkStatus();
  }

  // Classifiers that have no operator of their own pick from a constant.
  absl::Status NumberTable(const NodeDef& node) {
    if (node.type != kExtractor || node.inputs.empty()) return absl::OkStatus();
    const auto table = graph_.texts.find(node.inputs[0]);
    if (table == graph_.texts.end() || numbered_.contains(table->first))
      return absl::OkStatus();
    ASSIGN_OR_RETURN(const Shape numbers, Number(table->second));
    graph_.initializers[table->first] =
        MakeTensor(DType::kI64, {std::ssize(numbers)}, numbers);
    numbered_.insert(table->first);
    return absl::OkStatus();
  }

  void MarkOutput(const NodeDef& node) {
    if (!node.outputs.empty() && !node.outputs[0].empty())
      numbered_.insert(node.outputs[0]);
  }

  absl::Status Visit(NodeDef& node) {
    RETURN_IF_ERROR(NumberAttribute(node));
    RETURN_IF_ERROR(NumberTable(node));
    if (numbered_.empty()) return absl::OkStatus();
    Names used = node.inputs;
    if (!used.empty() && numbered_.contains(used[0])) {
      const auto* to = AttributeOf<int64_t>(node, "to");
      if (node.type == "Cast" && to != nullptr && *to == kStringTypeCode) {
        node.type = "Identity";
        node.attributes.clear();
      }
      if (std::ranges::count(kMovements, node.type) > 0) {
        MarkOutput(node);
        used.erase(used.begin());
      }
    }
    for (const GraphDef* subgraph : SubgraphsOf(node))
      used.insert(used.end(), subgraph->captures.begin(),
                  subgraph->captures.end());
    for (const std::string& name : used) {
      if (!numbered_.contains(name)) continue;
      return Unsupported("it computes with the class names in \"", name,
                         "\", and strings are not supported", kAdvice);
    }
    return absl::OkStatus();
  }

  absl::Status MarkAsIndex(std::string& output) {
    if (!numbered_.contains(output)) return absl::OkStatus();
    const std::string index = output + "_index";
    if (std::ranges::count(graph_.outputs, index) > 0) {
      return Unsupported("output \"", output, "\" holds strings, and \"", index,
                         "\" is taken", kAdvice);
    }
    graph_.nodes.push_back({.name = index,
                            .type = "Identity",
                            .inputs = {output},
                            .outputs = {index}});
    output = index;
    return absl::OkStatus();
  }

  GraphDef& graph_;
  Names classes_;
  std::set<std::string> numbered_;  // The values that held names.
};

// Empty unless there are ZipMaps and all have the same keys.
Names KeysOfZipMaps(const GraphDef& graph) {
  std::set<Shape> lists;
  for (const NodeDef& node : graph.nodes) {
    const auto* keys = AttributeOf<Shape>(node, "classlabels_int64s");
    if (node.type == kZipMap && keys != nullptr) lists.insert(*keys);
  }
  Names names;
  if (lists.size() != 1) return names;
  for (const int64_t key : *lists.begin()) names.push_back(absl::StrCat(key));
  return names;
}

}  // namespace

absl::StatusOr<Names> NumberClasses(GraphDef& graph) {
  ASSIGN_OR_RETURN(Names names, Numbering(graph).Run());
  return names.empty() ? KeysOfZipMaps(graph) : names;
}

}  // namespace inferry::onnx_import
