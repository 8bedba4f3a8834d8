#include "engine/import/tflite/scope.h"

#include <algorithm>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/quantization.h"
#include "engine/import/tflite/budget.h"
#include "engine/import/tflite/constants.h"
#include "engine/import/tflite/node_view.h"
#include "engine/import/tflite/operators.h"
#include "engine/import/tflite/schema_generated.h"

namespace inferry::tflite_import {
namespace {

constexpr int kMaxDepth = 16;
constexpr size_t kMaxNodeNameBytes = 120;

absl::Status Blame(const TensorDef& def, const absl::Status& status) {
  return Annotate(status, absl::StrCat("tensor \"", def.name, "\""));
}

// Converters join the names of all the layers that they fuse.
std::string NodeName(const std::string& tensor) {
  size_t end = std::min({tensor.find(';'), tensor.size(), kMaxNodeNameBytes});
  while (end > 0 && (tensor[end] & 0xC0) == 0x80) --end;
  return tensor.substr(0, end);
}

}  // namespace

Value ToNumbers(Builder& b, Value levels, const TensorDef& def) {
  if (def.scales.empty()) return levels;
  b.Fail(Budget::SpendElements(def.scales.size()));
  if (!b.status().ok()) return {};
  // The biases of layers on 16 bits have 64.
  if (!HoldsLevels(def.dtype)) {
    const Value ones = Expand(b, b.Scalar(DType::kI32, 1), b.dims(levels));
    return b.Mul(b.Cast(levels, DType::kF32),
                 DequantizeAlong(b, ones, def.quantized_axis, def.scales));
  }
  if (def.scales.size() == 1)
    return Dequantize(b, levels, {def.dtype, def.scales[0], def.zeros[0]});
  return DequantizeAlong(b, levels, def.quantized_axis, def.scales, def.zeros);
}

Value ToStored(Builder& b, Value numbers, const TensorDef& def) {
  if (!def.is_quantized() || !IsFloat(b.dtype(numbers)))
    return b.Cast(numbers, def.dtype);
  if (def.scales.size() != 1)
    return b.Fail(Unsupported("a result with several scales is not supported"));
  return Quantize(b, b.Cast(numbers, DType::kF32),
                  {def.dtype, def.scales[0], def.zeros[0], Ties::kAway});
}

Scope::Scope(Scope& outer, Builder& b, Capturer capture)
    : file_(outer.file_),
      b_(b),
      outer_(&outer),
      capture_(std::move(capture)),
      depth_(outer.depth_) {}

const SubgraphDef* Scope::Subgraph(int64_t index) {
  if (index < 0 || index >= std::ssize(file_.subgraphs))
    b_.Fail(Invalid("there is no subgraph ", index));
  return b_.status().ok() ? &file_.subgraphs[index] : nullptr;
}

Values Scope::Lower(int64_t subgraph, const Values& inputs) {
  const SubgraphDef* graph = Subgraph(subgraph);
  if (graph == nullptr) return {};
  if (graph->inputs.size() != inputs.size()) {
    b_.Fail(Invalid("subgraph ", subgraph, " takes ", graph->inputs.size(),
                    " inputs, not ", inputs.size()));
  }
  if (depth_ == kMaxDepth)
    b_.Fail(Unsupported("subgraphs nest deeper than ", kMaxDepth, " levels"));
  b_.Fail(Budget::SpendSteps(1 + inputs.size() + graph->outputs.size()));
  if (!b_.status().ok()) return {};
  Frame frame(*this, *graph);
  for (size_t i = 0; i < inputs.size(); ++i)
    frame.Bind(graph->inputs[i], {inputs[i]});
  ++depth_;
  for (const OperatorDef& node : graph->operators) {
    if (b_.status().ok()) frame.LowerOperator(node);
  }
  --depth_;
  Values outputs;
  for (const int tensor : graph->outputs) {
    outputs.push_back(frame.Find(tensor).stored);
    if (frame.def(tensor).is_complex) {
      b_.Fail(Blame(frame.def(tensor),
                    Unsupported("a complex output is not supported")));
    }
  }
  return b_.status().ok() ? outputs : Values();
}

Scope& Scope::Outermost() {
  return outer_ == nullptr ? *this : outer_->Outermost();
}

void Scope::NoteFailure(const std::string& where) {
  std::string& path = Outermost().failed_at_;
  path = path.empty() ? where : absl::StrCat(where, ": ", path);
}

absl::Status Scope::status() const {
  return failed_at_.empty() ? b_.status() : Annotate(b_.status(), failed_at_);
}

Value Scope::HandleOf(const std::string& name) {
  Scope& root = Outermost();
  const auto [entry, is_new] =
      root.handles_.emplace(name, root.handles_.size());
  if (is_new) root.variable_names_.push_back(name);
  return b_.Scalar(DType::kI32, entry->second);
}

const std::string* Scope::VariableOf(Value handle) {
  const std::vector<std::string>& names = Outermost().variable_names_;
  const double number = SingleConstant(b_, handle).value_or(-1);
  if (number >= 0 && number < static_cast<double>(names.size()))
    return &names[static_cast<size_t>(number)];
  b_.Fail(Invalid("expected a variable's handle"));
  return nullptr;
}

ExposedState* Scope::ExposedHere() {
  if (outer_ != nullptr && Outermost().exposed_ != nullptr)
    b_.Fail(Unsupported("a layer in a branch may not keep a state"));
  return exposed_;
}

Value Scope::ValueOf(const std::string& variable) {
  if (!variables_.contains(variable)) {
    if (outer_ == nullptr)
      return b_.Fail(Invalid("the variable has not been given a value"));
    variables_[variable] = capture_(outer_->ValueOf(variable));
  }
  if (exposed_ != nullptr && exposed_->Wants(variable))
    return exposed_->Read(variable, variables_[variable]);
  return variables_[variable];
}

Value Scope::ReadVariable(Value handle) {
  const std::string* variable = VariableOf(handle);
  if (variable == nullptr) return {};
  state().Read(*variable);
  return ValueOf(*variable);
}

void Scope::AssignVariable(Value handle, Value value) {
  const std::string* variable = VariableOf(handle);
  if (outer_ != nullptr)
    b_.Fail(Unsupported("a branch or a loop may not assign to a variable"));
  if (!b_.status().ok()) return;
  state().Assign(*variable);
  variables_[*variable] = value;
  if (exposed_ != nullptr) exposed_->Write(*variable, value);
}

Values Scope::Initialize(int64_t subgraph, const Values& inputs) {
  StateTrace of_every_call = std::exchange(state(), {});
  ExposedState* const exposed = std::exchange(exposed_, nullptr);
  Values outputs = Lower(subgraph, inputs);
  exposed_ = exposed;
  state() = std::move(of_every_call);
  return outputs;
}

Values Scope::LowerInLoop(int64_t subgraph, const Values& inputs) {
  ++Outermost().loop_depth_;
  Values outputs = Lower(subgraph, inputs);
  --Outermost().loop_depth_;
  return outputs;
}

void Frame::Bind(int tensor, const Binding& binding) {
  const TensorDef& held = def(tensor);
  if (!b_.status().ok()) return;
  b_.Fail(Blame(held, held.support));
  if (held.is_complex != binding.imaginary.valid()) {
    b_.Fail(Blame(held, Unsupported("complex numbers are not supported here")));
  } else if (b_.dtype(binding.stored) != held.dtype) {
    b_.Fail(Blame(held, Invalid("expected ", NameOf(held.dtype), ", not ",
                                ToString(b_.type(binding.stored)))));
  }
  bindings_[tensor] = binding;
}

Binding& Frame::Find(int tensor) {
  if (IsBound(tensor)) return bindings_[tensor];
  const auto [entry, is_new] = scope_.constants_.try_emplace(&def(tensor));
  if (is_new && b_.status().ok()) entry->second = ReadBinding(def(tensor));
  return entry->second;
}

Binding Frame::ReadBinding(const TensorDef& def) {
  if (!def.support.ok()) return {b_.Fail(Blame(def, def.support))};
  if (def.is_variable && def.data.empty()) {
    const Value zero = ToStored(b_, b_.Scalar(DType::kF32, 0), def);
    return {Expand(b_, zero, ToDims(def.shape))};
  }
  if (def.data.empty() && def.sparsity == nullptr &&
      std::ranges::count(def.shape, 0) == 0) {
    return {b_.Fail(Blame(def, Invalid("nothing gives it a value")))};
  }
  const absl::StatusOr<Tensor> tensor = ReadConstant(def);
  if (!tensor.ok()) return {b_.Fail(Blame(def, tensor.status()))};
  const Value whole = b_.Constant(tensor);
  if (!def.is_complex) return {whole};
  return {Squeeze(b_, SliceAxis(b_, whole, -1, 0, 1), {-1}),
          Squeeze(b_, SliceAxis(b_, whole, -1, 1, 1), {-1})};
}

Value Frame::Numbers(int tensor) {
  const TensorDef& held = def(tensor);
  Binding& binding = Find(tensor);
  if (!binding.numbers.valid()) {
    binding.numbers = held.blocks != nullptr
                          ? DequantizeBlocks(binding.stored, held)
                          : ToNumbers(b_, binding.stored, held);
  }
  return binding.numbers;
}

// Each run of elements on the last axis has a scale in another tensor.
Value Frame::DequantizeBlocks(Value levels, const TensorDef& def) {
  const schema::BlockwiseQuantization& blocks = *def.blocks;
  const int64_t size = blocks.block_size();
  if (size < 1 || flatbuffers::VectorLength(blocks.block_shape()) > 0)
    return b_.Fail(Blame(def, Unsupported("its blocks are not supported")));
  const Dim count = FloorDiv(Product(b_.dims(levels)), size);
  const auto column = [&](int tensor) {
    if (tensor < 0 || tensor >= std::ssize(graph_.tensors))
      return b_.Fail(Blame(def, Invalid("there is no tensor ", tensor)));
    return b_.Reshape(b_.Cast(Find(tensor).stored, DType::kF32), {count, 1});
  };
  Value rows = b_.Reshape(b_.Cast(levels, DType::kF32), {count, size});
  if (blocks.zero_points() != kNoTensor)
    rows = b_.Sub(rows, column(blocks.zero_points()));
  return b_.Reshape(b_.Mul(rows, column(blocks.scales())), b_.dims(levels));
}

bool Frame::IsWeights(int tensor) const {
  return tensor != kNoTensor && !IsBound(tensor) && !def(tensor).is_variable;
}

void Frame::LowerOperator(const OperatorDef& node) {
  b_.Fail(Budget::SpendSteps(1 + node.inputs.size() + node.outputs.size()));
  const std::string& type = scope_.file_.operator_names[node.code];
  const Operator* entry = FindOperator(type);
  if (entry == nullptr) b_.Fail(Unsupported(type, " is not supported"));
  if (!b_.status().ok()) return;
  // A loop that is unrolled converts its weights once.
  const bool converts_weights =
      node.inputs.size() == 1 && node.outputs.size() == 1 &&
      entry->handling != Handling::kEffects && IsWeights(node.inputs[0]);
  if (converts_weights && scope_.constants_.contains(&def(node.outputs[0])))
    return;
  const std::string name =
      node.outputs.empty() ? "" : NodeName(def(node.outputs[0]).name);
  b_.SetName(name);
  NodeView(*this, node, entry->handling).Run(entry->lower);
  if (!b_.status().ok()) {
    scope_.NoteFailure(absl::StrCat("operator \"", name, "\" (", type, ")"));
  } else if (converts_weights) {
    scope_.constants_[&def(node.outputs[0])] =
        bindings_.extract(node.outputs[0]).mapped();
  }
}

}  // namespace inferry::tflite_import
