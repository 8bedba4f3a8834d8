#include "engine/import/tflite/node_view.h"

#include <algorithm>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/import/tflite/budget.h"

namespace inferry::tflite_import {
namespace {

const TensorDef& Missing() {
  static const auto* const kMissing = new TensorDef;
  return *kMissing;
}

}  // namespace

NodeView::NodeView(Frame& frame, const OperatorDef& node, Handling handling)
    : frame_(frame),
      b_(frame.scope().builder()),
      node_(node),
      handling_(handling),
      sees_levels_(SeesLevels(handling)),
      outputs_(node.outputs.size()) {}

bool NodeView::SeesLevels(Handling handling) const {
  if (handling == Handling::kEffects) return true;
  if (handling == Handling::kComputes || IsFloat(OutputDef().dtype))
    return false;
  return handling == Handling::kCopies ||
         std::ranges::all_of(node_.inputs, [&](int tensor) {
           return tensor == kNoTensor || !frame_.def(tensor).is_quantized() ||
                  frame_.def(tensor).HasLevelsOf(OutputDef());
         });
}

Values NodeView::LowerPart(Lowering lower) {
  const Value first = lower(b_, *this);
  SetOutput(0, first);
  Values stored;
  for (int i = 0; i < output_count(); ++i) {
    if (!outputs_[i].valid())
      b_.Fail(Invalid("it cannot give ", output_count(), " outputs"));
    stored.push_back(sees_levels_ ? outputs_[i]
                                  : ToStored(b_, outputs_[i], OutputDef(i)));
  }
  return stored;
}

void NodeView::Run(Lowering lower) {
  if (outputs_.empty() && handling_ != Handling::kEffects)
    b_.Fail(Invalid("it has no output"));
  if (!ok()) return;
  const Values real = LowerPart(lower);
  Values imaginary(real.size());
  if (imaginary_output_.valid()) {
    imaginary[0] = imaginary_output_;
  } else if (OutputDef().is_complex && (handling_ == Handling::kCopies ||
                                        handling_ == Handling::kJoins)) {
    sees_imaginary_ = true;
    imaginary = LowerPart(lower);
  }
  for (int i = 0; i < output_count(); ++i)
    frame_.Bind(node_.outputs[i], {real[i], imaginary[i]});
}

bool NodeView::HasInput(int i) const {
  return i >= 0 && i < input_count() && node_.inputs[i] != kNoTensor;
}

const TensorDef& NodeView::InputDef(int i) const {
  return HasInput(i) ? frame_.def(node_.inputs[i]) : Missing();
}

const TensorDef& NodeView::OutputDef(int i) const {
  return i < std::ssize(node_.outputs) ? frame_.def(node_.outputs[i])
                                       : Missing();
}

Binding NodeView::Parts(int i) {
  if (!HasInput(i)) return {b_.Fail(Invalid("input ", i, " is missing"))};
  return frame_.Find(node_.inputs[i]);
}

Value NodeView::Stored(int i) {
  const Binding parts = Parts(i);
  if (!InputDef(i).is_complex) return parts.stored;
  if (!OutputDef().is_complex)
    return b_.Fail(Unsupported("complex numbers are not supported here"));
  return sees_imaginary_ ? parts.imaginary : parts.stored;
}

Value NodeView::Input(int i) {
  if (sees_imaginary_ && !InputDef(i).is_complex)
    return b_.Fail(Invalid("input ", i, " must be complex"));
  return sees_levels_ || !InputDef(i).is_quantized()
             ? Stored(i)
             : frame_.Numbers(node_.inputs[i]);
}

Values NodeView::AllInputs() {
  Values inputs(input_count());
  for (int i = 0; i < input_count(); ++i) inputs[i] = Input(i);
  return inputs;
}

Dims NodeView::Sizes(int i, std::optional<size_t> count) {
  Dims sizes = b_.ToSizes(Stored(i));
  b_.Fail(Budget::SpendSteps(std::ssize(sizes) / kMaxRank));
  if (count && sizes.size() != *count) {
    b_.Fail(Invalid("input ", i, " must hold ", *count, " numbers, not ",
                    sizes.size()));
  }
  if (!ok()) sizes.assign(count.value_or(0), 1);
  return sizes;
}

Shape NodeView::Constants(int i, std::optional<size_t> count) {
  const std::optional<Shape> numbers = ConstantShape(Sizes(i, count));
  if (!numbers) b_.Fail(Unsupported("input ", i, " must be a constant"));
  return numbers.value_or(Shape(count.value_or(0), 1));
}

int NodeView::Axis(int i, int rank) {
  const absl::StatusOr<int> axis = ResolveAxis(Constants(i, 1)[0], rank);
  b_.Fail(axis.status());
  return axis.value_or(0);
}

Value NodeView::ZeroLike(int i) {
  const TensorDef& def = InputDef(i);
  return b_.ScalarLike(Input(i),
                       sees_levels_ && !def.zeros.empty() ? def.zeros[0] : 0);
}

Value NodeView::State(int i, const Dims& dims) {
  if (InputDef(i).is_variable) {
    // LiteRT keeps it from one turn to the next, and a Frame lasts one turn.
    if (scope().is_in_loop())
      return b_.Fail(Unsupported("a layer in a loop may not keep a state"));
    if (b_.rank(Stored(0)) == 2) scope().state().Step(InputDef(i));
    if (ExposedState* const exposed = scope().ExposedHere())
      frame_.Bind(node_.inputs[i], {exposed->Read(&InputDef(i), Stored(i))});
  }
  const bool is_given = HasInput(i) && (frame_.IsBound(node_.inputs[i]) ||
                                        !InputDef(i).data.empty());
  return is_given ? b_.Reshape(Input(i), dims)
                  : Expand(b_, b_.Scalar(DType::kF32, 0), dims);
}

void NodeView::SetState(int i, Value numbers) {
  const TensorDef& def = InputDef(i);
  if (!def.is_variable) return;
  const Value stored = ToStored(b_, numbers, def);
  frame_.Bind(node_.inputs[i], {stored});
  if (ExposedState* const exposed = scope().ExposedHere())
    exposed->Write(&def, b_.Reshape(stored, ToDims(def.shape)));
}

void NodeView::SetOutput(int i, Value value) {
  if (i < output_count()) outputs_[i] = value;
}

CustomOptions NodeView::ReadOptions() {
  b_.Fail(Budget::SpendSteps(std::ssize(custom_bytes()) / 4));
  const absl::StatusOr<CustomOptions> read = ReadCustomOptions(custom_bytes());
  b_.Fail(read.status());
  return read.value_or(CustomOptions());
}

}  // namespace inferry::tflite_import
