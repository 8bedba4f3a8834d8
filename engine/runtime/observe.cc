// Network::Observe.

#include <map>
#include <utility>

#include "engine/base/status.h"
#include "engine/runtime/execute.h"
#include "engine/runtime/network.h"
#include "engine/runtime/observed_step.h"
#include "engine/runtime/variants.h"
#include "engine/tensor/convert.h"

namespace inferry {
namespace {

// What ObservedStep says of a value, beside its elements.
struct Provenance {
  std::string origin;
  std::string operation;
  std::optional<Quantization> levels;
};

std::optional<Quantization> LevelsOfQuantize(const Program& program,
                                             const Node& node) {
  const auto scale = program.constants.find(node.inputs[1].id);
  const auto zero = program.constants.find(node.inputs[2].id);
  if (scale == program.constants.end() || zero == program.constants.end() ||
      scale->second.size() != 1 || zero->second.size() != 1) {
    return std::nullopt;
  }
  return Quantization{zero->second.dtype(), scale->second.values<float>()[0],
                      static_cast<int32_t>(ToVector<int64_t>(zero->second)[0])};
}

class Tracker {
 public:
  const Provenance& After(const Program& program, const Node& node) {
    Provenance first_operand;
    if (!node.inputs.empty())
      first_operand = known_[{&program, node.inputs[0].id}];
    Provenance& result = known_[{&program, node.outputs[0].id}];
    result = {node.name, Describe(node.op)};
    const auto* cast = node.as<op::Cast>();
    if (IsAnyOf<op::Quantize, op::Dequantize>(node.op) ||
        (cast != nullptr && IsFloat(cast->to))) {
      result = {first_operand.origin, first_operand.operation};
    }
    if (const auto* conv = node.as<op::IntegerConv>()) {
      result.levels = conv->output;
    } else if (const auto* levels = node.as<op::OnLevels>()) {
      result.levels = levels->output;
    } else if (IsAnyOf<op::Quantize>(node.op)) {
      result.levels = LevelsOfQuantize(program, node);
    } else if (IsAnyOf<op::Reshape, op::Transpose, op::Slice, op::Concat,
                       op::Pad, op::Pool, op::Resize>(node.op)) {
      result.levels = first_operand.levels;
    }
    return result;
  }

 private:
  std::map<std::pair<const Program*, int>, Provenance> known_;
};

}  // namespace

absl::StatusOr<std::vector<Tensor>> Network::Observe(
    std::span<const Tensor> inputs, const StepObserver& observer) const {
  RETURN_IF_ERROR(CheckInputs(inputs));
  if (!IsCompiledFor(inputs)) {
    ASSIGN_OR_RETURN(const auto variant, variants_->For(inputs));
    return variant->Observe(inputs, observer);
  }
  Tracker tracker;
  const StepHook hook = [&](const Program& program, const Step& step,
                            std::span<const Tensor> outputs) {
    for (const Node& node : step.earlier) tracker.After(program, node);
    const Provenance& provenance = tracker.After(program, step.node);
    return observer({step.Report(TypeString(outputs[0])),
                     {outputs.begin(), outputs.end()},
                     provenance.origin,
                     provenance.operation,
                     provenance.levels});
  };
  return CatchExceptions([&] {
    return Execute(*program_, inputs, context_, *plans_, {.hook = &hook});
  });
}

}  // namespace inferry
