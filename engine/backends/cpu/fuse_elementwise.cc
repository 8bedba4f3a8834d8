// Activations and arithmetic that feed one another, in one pass over memory:
// each piece of the output goes through all of them while it is in cache.

#include <algorithm>
#include <array>
#include <map>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/simd/simd.h"
#include "engine/backends/cpu/strided_loop.h"

namespace inferry::cpu {
namespace {

constexpr size_t kMaxNodes = 12;
constexpr int64_t kPieceFloats = 512;

// Operands are numbered with the chain's inputs first, then each result.
struct Instruction {
  std::variant<op::Unary, op::Binary> op;
  std::array<int, 2> operands;
};

struct Recipe {
  std::vector<int> inputs;  // Among the fusion's operands.
  std::vector<Instruction> instructions;
};

Strided From(const Strided& operand, int64_t row, int64_t column) {
  float* start = operand.row<float>(row) + column * operand.column_stride;
  return {reinterpret_cast<std::byte*>(start), operand.row_stride,
          operand.column_stride};
}

void ApplyUnary(const op::Unary& op, const Block& block) {
  const Strided& x = block.in[0];
  const bool is_dense = x.column_stride == 1 && x.row_stride == block.columns &&
                        block.out.row_stride == block.columns;
  const int64_t count = is_dense ? block.rows * block.columns : block.columns;
  for (int64_t row = 0; row < (is_dense ? 1 : block.rows); ++row) {
    auto* y = block.out.row<float>(row);
    simd::Unary(op, x.row<float>(row), y, x.column_stride == 0 ? 1 : count);
    if (x.column_stride == 0) std::fill_n(y + 1, count - 1, *y);
  }
}

void RunPiece(const Recipe& recipe, const Block& piece) {
  alignas(kTensorAlignment) float results[kMaxNodes - 1][kPieceFloats];
  std::array<Strided, Block::kMaxInputs + kMaxNodes> operands;
  std::copy_n(piece.in.begin(), recipe.inputs.size(), operands.begin());
  Block step = {piece.rows, piece.columns};
  for (size_t i = 0; i < recipe.instructions.size(); ++i) {
    const auto& [op, sources] = recipe.instructions[i];
    step.out = i + 1 == recipe.instructions.size()
                   ? piece.out
                   : Strided{reinterpret_cast<std::byte*>(results[i]),
                             piece.columns, 1};
    step.in[0] = operands[sources[0]];
    step.in[1] = operands[sources[1]];
    if (const auto* unary = std::get_if<op::Unary>(&op)) {
      ApplyUnary(*unary, step);
    } else {
      simd::Binary(std::get<op::Binary>(op).kind, step);
    }
    operands[recipe.inputs.size() + i] = step.out;
  }
}

void RunBlock(const Recipe& recipe, const Block& block) {
  const int64_t columns = std::min(block.columns, kPieceFloats);
  const int64_t rows = kPieceFloats / columns;
  for (int64_t row = 0; row < block.rows; row += rows) {
    for (int64_t column = 0; column < block.columns; column += columns) {
      Block piece = {std::min(rows, block.rows - row),
                     std::min(columns, block.columns - column),
                     From(block.out, row, column)};
      for (size_t i = 0; i < recipe.inputs.size(); ++i) {
        piece.in[i] = From(block.in[i], row, column);
      }
      RunPiece(recipe, piece);
    }
  }
}

Launch Bind(const Recipe& recipe, const BindArgs& args) {
  std::vector<const TensorType*> types;
  for (const BindArgs& part : args.parts) {
    for (const TensorType& input : part.inputs) types.push_back(&input);
  }
  std::vector operands = {StridedLoop::Broadcasting(args.outputs[0])};
  for (const int input : recipe.inputs) {
    operands.push_back(StridedLoop::Broadcasting(*types[input]));
  }
  const StridedLoop loop(args.outputs[0].shape, operands);
  return {[recipe, loop](const RunArgs& run) {
            std::array<Buffer, Block::kMaxInputs> inputs;
            for (size_t i = 0; i < recipe.inputs.size(); ++i) {
              inputs[i] = run.inputs[recipe.inputs[i]];
            }
            return loop.Run(
                run, std::span(inputs).first(recipe.inputs.size()),
                [&](const Block& block) { RunBlock(recipe, block); });
          },
          loop.bytes() + recipe.instructions.size() * sizeof(Instruction)};
}

// The nodes before `site` that only the chain needs, in the order they run in.
// One with fewer elements than the output stays out, or it would be repeated.
std::vector<const Node*> ChainAt(const FusionSite& site) {
  const Graph& graph = site.graph;
  std::vector<const Node*> nodes;
  std::map<int, int> inputs;  // By value id: the chain's uses of it.
  for (const Node* node = &site.last; node != nullptr;) {
    nodes.push_back(node);
    inputs.erase(node->outputs[0].id);
    for (const Value input : node->inputs) ++inputs[input.id];
    node = nullptr;
    for (const auto& [id, uses] : inputs) {
      const Node* before = site.SoleProducer({id}, uses);
      if (before != nullptr && IsVectorArithmetic(graph, *before) &&
          graph.type({id}) == graph.type(site.last.outputs[0]) &&
          inputs.size() - 1 + before->inputs.size() <= Block::kMaxInputs &&
          nodes.size() < kMaxNodes) {
        node = before;
      }
    }
  }
  std::ranges::reverse(nodes);
  return nodes;
}

}  // namespace

Fused FuseElementwise(const FusionSite& site) {
  const Graph& graph = site.graph;
  if (!IsVectorArithmetic(graph, site.last)) return std::nullopt;
  Fusion fusion = {ChainAt(site), {.method = "one pass"}};
  if (fusion.nodes.size() == 1) return std::nullopt;

  Recipe recipe;
  Values numbered;
  const auto number_of = [&](Value value) {
    return static_cast<int>(std::ranges::find(numbered, value) -
                            numbered.begin());
  };
  int operand = 0;
  for (const Node* node : fusion.nodes) {
    for (const Value input : node->inputs) {
      const bool is_inner =
          std::ranges::count(fusion.nodes, graph.producer(input)) > 0;
      if (!is_inner && number_of(input) == std::ssize(numbered)) {
        numbered.push_back(input);
        recipe.inputs.push_back(operand);
        if (!fusion.kernel.overwritable_input &&
            graph.constant(input) == nullptr &&
            graph.type(input) == graph.type(site.last.outputs[0])) {
          fusion.kernel.overwritable_input = operand;
        }
      }
      ++operand;
    }
  }
  for (const Node* node : fusion.nodes) {
    Instruction& next = recipe.instructions.emplace_back();
    next.operands = {number_of(node->inputs.front()),
                     number_of(node->inputs.back())};
    if (const auto* unary = node->as<op::Unary>()) next.op = *unary;
    if (const auto* binary = node->as<op::Binary>()) next.op = *binary;
    numbered.push_back(node->outputs[0]);
  }
  fusion.kernel.bind = [recipe](const BindArgs& args) {
    return Bind(recipe, args);
  };
  return fusion;
}

}  // namespace inferry::cpu
