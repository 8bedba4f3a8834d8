#include "engine/import/onnx/small_integers.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "engine/base/status.h"

namespace inferry::onnx_import {
namespace {

// Numbers of TensorProto.DataType.
constexpr int64_t kUint8 = 2;
constexpr int64_t kInt8 = 3;
constexpr int64_t kUint4 = 21;
constexpr int64_t kInt4 = 22;
constexpr int64_t kUint2 = 25;
constexpr int64_t kInt2 = 26;

// The TensorProto.DataType of each value that is a small integer, by its name.
using Codes = std::map<std::string, int64_t>;

// Their outputs hold elements of their first input, as they were.
constexpr auto kMovements = std::to_array<std::string_view>(
    {"Concat", "Expand", "Flatten", "Gather", "Identity", "Pad", "Reshape",
     "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"});
// Their results depend on the values of the elements, and not on their width.
constexpr auto kReaders = std::to_array<std::string_view>(
    {"Cast", "DequantizeLinear", "Shape", "Size",
     "com.microsoft.DequantizeLinear", "com.microsoft.GatherBlockQuantized"});

bool Moves(const NodeDef& node) {
  return std::ranges::count(kMovements, node.type) > 0;
}

bool Quantizes(const NodeDef& node) {
  return node.type == "QuantizeLinear" ||
         node.type == "com.microsoft.QuantizeLinear";
}

bool Takes(const NodeDef& node, size_t input) {
  return Moves(node) || std::ranges::count(kReaders, node.type) > 0 ||
         (Quantizes(node) && input == 2) ||
         (node.type == "CastLike" && input == 0);
}

// 0 unless that input is a small integer.
int64_t CodeOfInput(const NodeDef& node, size_t input, const Codes& codes) {
  if (input >= node.inputs.size()) return 0;
  const auto found = codes.find(node.inputs[input]);
  return found != codes.end() ? found->second : 0;
}

// The same for what a QuantizeLinear gives.
int64_t CodeOfLevels(const NodeDef& node, const Codes& codes) {
  if (const auto found = node.attributes.find("output_dtype");
      found != node.attributes.end()) {
    const auto* stated = std::get_if<int64_t>(&found->second);
    if (stated != nullptr && SmallIntegerOf(*stated)) return *stated;
  }
  return CodeOfInput(node, 2, codes);
}

// Makes `quantize` give the carrier, and returns the node that saturates that.
NodeDef SplitOffSaturation(NodeDef& quantize, SmallInteger type) {
  quantize.attributes["output_dtype"] = type.is_signed ? kInt8 : kUint8;
  // The Clip binds the name anew, before any other node reads it.
  return {quantize.name,
          "Clip",
          quantize.outputs,
          quantize.outputs,
          {{"min", static_cast<float>(type.lowest())},
           {"max", static_cast<float>(type.highest())}}};
}

absl::Status Widen(GraphDef& graph, const Codes& outer);

// A call may hand a subgraph on, so those of every node are visited.
absl::Status WidenSubgraphs(NodeDef& node, const Codes& codes) {
  for (auto& [name, attribute] : node.attributes) {
    auto* subgraph = std::get_if<std::shared_ptr<const GraphDef>>(&attribute);
    if (subgraph == nullptr) continue;
    GraphDef copy = **subgraph;
    RETURN_IF_ERROR(Widen(copy, codes));
    *subgraph = std::make_shared<const GraphDef>(std::move(copy));
  }
  return absl::OkStatus();
}

// Appends what stands for `node` to `nodes`, and its outputs to `codes`.
absl::Status WidenNode(NodeDef node, Codes& codes,
                       std::vector<NodeDef>& nodes) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const int64_t code = CodeOfInput(node, i, codes);
    if (code != 0 && !Takes(node, i))
      return Annotate(ElementType(code).status(), absl::StrCat("input ", i));
  }
  RETURN_IF_ERROR(WidenSubgraphs(node, codes));
  const int64_t first = CodeOfInput(node, 0, codes);
  if (const auto type = SmallIntegerOf(first);
      type && node.type == "com.microsoft.GatherBlockQuantized") {
    node.attributes[kWidenedFromBits] = int64_t{type->bits};
  }
  const int64_t moved = Moves(node) ? first : 0;
  const int64_t levels = Quantizes(node) ? CodeOfLevels(node, codes) : 0;
  if (const int64_t code = std::max(moved, levels); code != 0) {
    for (const std::string& name : node.outputs) {
      if (!name.empty()) codes[name] = code;
    }
  }
  nodes.push_back(std::move(node));
  if (const auto type = SmallIntegerOf(levels))
    nodes.push_back(SplitOffSaturation(nodes.back(), *type));
  return absl::OkStatus();
}

absl::Status Widen(GraphDef& graph, const Codes& outer) {
  Codes codes = graph.small_integers;
  for (const std::string& name : graph.captures) {
    if (const auto found = outer.find(name); found != outer.end())
      codes.insert(*found);
  }
  for (NodeDef& node : std::exchange(graph.nodes, {})) {
    const std::string label = node.Label();
    RETURN_IF_ERROR(
        Annotate(WidenNode(std::move(node), codes, graph.nodes), label));
  }
  for (const std::string& name : graph.outputs) {
    if (const auto found = codes.find(name); found != codes.end()) {
      return Annotate(ElementType(found->second).status(),
                      absl::StrCat("output \"", name, "\""));
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<SmallInteger> SmallIntegerOf(int64_t code) {
  if (code == kUint4 || code == kInt4) return SmallInteger{4, code == kInt4};
  if (code == kUint2 || code == kInt2) return SmallInteger{2, code == kInt2};
  return std::nullopt;
}

absl::StatusOr<Tensor> UnpackElements(SmallInteger type, const Shape& shape,
                                      const Tensor& packed) {
  ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shape));
  if (packed.size() != type.PackedBytes(count)) {
    return Invalid(count, " elements of ", type.bits, " bits take ",
                   type.PackedBytes(count), " bytes, but there are ",
                   packed.size());
  }
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Uninitialized(type.carrier(), shape));
  const std::span<const uint8_t> bytes = packed.values<uint8_t>();
  const int levels = 1 << type.bits;
  int64_t bit = 0;
  for (uint8_t& element : tensor.mutable_values<uint8_t>()) {
    const int value = (bytes[bit / 8] >> (bit % 8)) & (levels - 1);
    element = value > type.highest() ? value - levels : value;
    bit += type.bits;
  }
  return tensor;
}

absl::Status WidenSmallIntegers(GraphDef& graph) { return Widen(graph, {}); }

}  // namespace inferry::onnx_import
