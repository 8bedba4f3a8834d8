#include "engine/import/native/native_file.h"

#include <gmock/gmock.h>

#include <string>
#include <utility>

#include "engine/backends/reference/evaluate.h"
#include "engine/graph/builder.h"

namespace inferry {
namespace {

Model ModelOfAttention(const op::Attention& op, bool has_bias) {
  const Dim tokens = Dim::Symbol("tokens");
  const Dim offsets = Dim::Symbol("offsets");
  std::vector<Type> types = {{DType::kF32, {Dim::Symbol("queries"), 6}},
                             {DType::kF32, {tokens, 6}},
                             {DType::kF32, {tokens, 6}},
                             {DType::kI64, {offsets}},
                             {DType::kI64, {offsets}}};
  if (has_bias) types.push_back({DType::kF32, {op.heads, 5}});
  Builder builder(reference::Evaluate);
  std::vector<Value> operands;
  operands.reserve(types.size());
  for (const Type& type : types)
    operands.push_back(builder.Input(std::to_string(operands.size()), type));
  builder.Output("y", builder.Emit(op, operands));
  return {.graph = std::move(builder).Finish().value()};
}

TEST(NativeFile, KeepsAttentionAndStatesTheVersionThatBroughtIt) {
  for (const auto& [op, has_bias] :
       {std::pair(op::Attention{2}, false), {{3, 7}, true}, {{1, 0}, false}}) {
    const absl::StatusOr<std::string> bytes =
        EncodeNative(ModelOfAttention(op, has_bias));
    ASSERT_TRUE(bytes.ok()) << bytes.status();
    EXPECT_GE((*bytes)[8], 2);
    const absl::StatusOr<Model> loaded = DecodeNative(*bytes);
    ASSERT_TRUE(loaded.ok()) << loaded.status();
    const Graph& graph = *loaded->graph;
    ASSERT_EQ(graph.nodes().size(), 1);
    const Node& node = graph.nodes()[0];
    EXPECT_TRUE(node.op == Op(op));
    ASSERT_EQ(node.inputs.size(), has_bias ? 6 : 5);
    for (size_t i = 0; i < node.inputs.size(); ++i)
      EXPECT_TRUE(node.inputs[i] == graph.inputs()[i].value) << i;
  }
}

}  // namespace
}  // namespace inferry
