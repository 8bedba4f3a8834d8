#include "engine/backends/gpu/fused_operands.h"

#include <utility>

#include "engine/backends/fusion/links.h"
#include "engine/backends/fusion/strided_view.h"

namespace inferry::gpu {

Wiring::Wiring(const Graph& graph, std::span<const Node* const> nodes) {
  std::map<int, Wire> by_value;
  int inputs = 0;
  for (const Node* node : nodes) {
    std::vector<Wire>& own = wires.emplace_back();
    for (const Value input : node->inputs) {
      own.push_back(by_value.try_emplace(input.id, Wire{.input = inputs++})
                        .first->second);
    }
    is_square.push_back(IsSquare(graph, *node));
    if (is_square.back()) own[1] = own[0];
    by_value[node->outputs[0].id] = {static_cast<int>(wires.size()) - 1};
  }
}

std::vector<View> FusedOperands::Views() const {
  std::vector<View> views(parts_.back().inputs.size());
  for (int i = 0; i < std::ssize(views); ++i) views[i] = OperandView(last(), i);
  return views;
}

Formula FusedOperands::InputFormula() {
  Formula formula(parts_.back().inputs[0].shape);
  OperandTerm(formula, last(), 0);
  return formula;
}

Formula FusedOperands::OutputFormula() {
  Formula formula(parts_.back().outputs[0].shape);
  ResultTerm(formula, last());
  return formula;
}

View FusedOperands::OperandView(int part, int operand) const {
  const Wire& wire = wiring_.wires[part][operand];
  if (wire.part >= 0) return ResultView(wire.part);
  const TensorType& type = parts_[part].inputs[operand];
  return View::Dense({Place::kInput, wire.input}, type.dtype, type.shape);
}

View FusedOperands::ResultView(int part) const {
  int first = part;
  while (wiring_.wires[first][0].part >= 0) --first;
  View view = OperandView(first, 0);
  const absl::StatusOr<StridedView> moved =
      ViewThrough(view.shape, parts_.subspan(first, part - first + 1));
  script_.Fail(moved.status());
  if (!moved.ok()) return view.Reshaped(parts_[part].outputs[0].shape);
  view.shape = ConstantShape(moved->dims).value();
  view.strides = ConstantShape(moved->strides).value();
  return view.Moved(moved->offset.value());
}

Formula::Term FusedOperands::OperandTerm(Formula& formula, int part,
                                         int operand) {
  const Wire& wire = wiring_.wires[part][operand];
  const int key = wire.part >= 0 ? wire.part : ~wire.input;
  if (!terms_.contains(key)) {
    terms_[key] = wire.part >= 0 ? ResultTerm(formula, wire.part)
                                 : formula.Read(OperandView(part, operand));
  }
  return terms_[key];
}

Formula::Term FusedOperands::ResultTerm(Formula& formula, int part) {
  const Op& op = parts_[part].op;
  if (!IsElementwise(op)) return formula.Read(ResultView(part));
  std::vector<Formula::Term> operands(parts_[part].inputs.size());
  for (int i = 0; i < std::ssize(operands); ++i) {
    operands[i] = OperandTerm(formula, part, i);
  }
  return formula.Apply(
      wiring_.is_square[part] ? op::Binary{BinaryKind::kMul} : op,
      std::move(operands));
}

}  // namespace inferry::gpu
