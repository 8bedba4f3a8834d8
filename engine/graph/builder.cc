#include "engine/graph/builder.h"

#include <algorithm>
#include <cmath>

#include "engine/base/status.h"
#include "engine/graph/deferred_fold.h"
#include "engine/graph/fold_budget.h"
#include "engine/graph/infer_types.h"
#include "engine/graph/quantization.h"
#include "engine/graph/shape_arithmetic.h"
#include "engine/tensor/convert.h"

namespace inferry {
namespace {

// The longest constant list of sizes, such as the parts of a split.
constexpr int64_t kMaxConstantSizes = int64_t{1} << 16;

bool AllKnown(const Dims& dims) {
  return std::all_of(dims.begin(), dims.end(),
                     [](const Dim& dim) { return dim.known(); });
}

bool DoesNothing(const Op& op, const Type& input, const Type& result) {
  if (input != result) return false;
  if (const auto* transpose = std::get_if<op::Transpose>(&op)) {
    return std::is_sorted(transpose->order.begin(), transpose->order.end());
  }
  if (const auto* slice = std::get_if<op::Slice>(&op)) {
    return slice->starts == Dims(input.rank(), 0) &&
           slice->steps == Shape(input.rank(), 1);
  }
  if (const auto* pad = std::get_if<op::Pad>(&op))
    return pad->before == Dims(input.rank(), 0);
  return IsAnyOf<op::Reshape, op::Cast, op::Reinterpret, op::Broadcast,
                 op::Concat>(op);
}

uint64_t HashOf(const Op& op, const Values& inputs) {
  uint64_t hash = op.index();
  const auto mix = [&hash](uint64_t value) { hash = hash * 1000003 + value; };
  for (const Value input : inputs) mix(input.id);
  // One value may be sliced thousands of ways.
  for (const Dim& size : SizesOf(op))
    mix(size.is_constant() ? size.value() : size.symbols()[0]);
  return hash;
}

}  // namespace

Value Builder::Fail(absl::Status error) {
  status_.Update(std::move(error));
  return {};
}

Value Builder::Input(std::string name, Type type) {
  if (const auto checked = InferTypes(op::Cast{type.dtype}, {&type, 1});
      !checked.ok()) {
    return Fail(
        Annotate(checked.status(), absl::StrCat("input \"", name, "\"")));
  }
  const Value value = AddValue(std::move(type), -1, std::nullopt);
  graph_.inputs_.push_back({std::move(name), value});
  return value;
}

void Builder::Output(std::string name, Value value) {
  if (!value.valid()) Fail(Invalid("output \"", name, "\" has no value"));
  graph_.outputs_.push_back({std::move(name), value});
}

absl::StatusOr<std::shared_ptr<const Graph>> Builder::Finish() && {
  RETURN_IF_ERROR(status_);
  graph_.RemoveDeadCode();
  return std::make_shared<const Graph>(std::move(graph_));
}

Value Builder::Emit(Op op, const Values& inputs) {
  const Values outputs = EmitAll(std::move(op), inputs);
  return outputs.empty() ? Value{} : outputs[0];
}

Values Builder::EmitAll(Op op, const Values& inputs) {
  std::vector<Type> operands;
  for (const Value input : inputs) {
    if (!input.valid()) Fail(Invalid(Describe(op), " lacks an operand"));
    operands.push_back(type(input));
  }
  if (!status_.ok()) return {};
  absl::StatusOr<std::vector<Type>> results = InferTypes(op, operands);
  if (!results.ok()) {
    Fail(Annotate(results.status(), Describe(op)));
    return {};
  }
  if (results->size() == 1) {
    if (const auto simpler = Simplify(op, inputs, results->front()))
      return {*simpler};
  }
  if (std::optional<Values> folded = Fold(op, inputs, *results)) return *folded;
  if (results->size() != 1)
    return AddNode(std::move(op), inputs, *std::move(results));

  const Type result = results->front();
  Dims elements;
  const std::optional<Shape> shape = SmallShape(result);
  if (shape) {
    std::vector<Dims> known;
    known.reserve(inputs.size());
    for (const Value input : inputs) known.push_back(KnownElements(input));
    elements = ComputeElements(op, operands, known, *shape, evaluator_);
  }
  if (shape && !elements.empty() && AllKnown(elements) &&
      !IsAnyOf<op::SizeValues>(op)) {
    return {Emit(op::SizeValues{result.dtype, *shape, elements}, {})};
  }
  Values outputs = AddNode(std::move(op), inputs, *std::move(results));
  if (!elements.empty()) known_elements_[outputs[0].id] = std::move(elements);
  return outputs;
}

std::optional<Value> Builder::Simplify(const Op& op, const Values& inputs,
                                       const Type& result) {
  if (inputs.empty()) return std::nullopt;
  if (IsAnyOf<op::Check>(op)) {
    const Dims conditions = KnownElements(inputs[1]);
    if (!conditions.empty() && conditions == Dims(conditions.size(), 1))
      return inputs[0];
  }
  const bool single = inputs.size() == 1 || IsAnyOf<op::Pad>(op);
  if (single && DoesNothing(op, graph_.type(inputs[0]), result))
    return inputs[0];
  if (const Value moved = MoveQuantizedWeights(*this, op, inputs[0]);
      moved.valid())
    return moved;
  const Node* before = graph_.producer(inputs[0]);
  if (before == nullptr || before->op.index() != op.index())
    return std::nullopt;
  if (IsAnyOf<op::Reshape>(op)) return Reshape(before->inputs[0], result.dims);
  if (const auto* second = std::get_if<op::Transpose>(&op)) {
    Axes order;
    for (const int axis : second->order)
      order.push_back(before->as<op::Transpose>()->order[axis]);
    return Transpose(before->inputs[0], order);
  }
  return std::nullopt;
}

std::optional<Values> Builder::Fold(const Op& op, const Values& inputs,
                                    const std::vector<Type>& results) {
  if (IsAnyOf<op::If, op::Loop, op::ReadSizes, op::Random>(op) ||
      !ConstantShape(SizesOf(op)))
    return std::nullopt;
  if (!std::ranges::all_of(inputs,
                           [&](Value input) {
                             return graph_.constant(input) != nullptr ||
                                    IsQuantizedWeights(*this, input);
                           }) ||
      (IsAnyOf<op::Dequantize>(op) && StaysQuantized(type(inputs[0])))) {
    return std::nullopt;
  }
  // The filters of a 1x1 convolution then need no copy.
  if (const auto* transpose = std::get_if<op::Transpose>(&op);
      transpose != nullptr && MovesNoData(dims(inputs[0]), transpose->order)) {
    return Fold(op::Reshape{results[0].dims}, inputs, results);
  }
  std::vector<Tensor> operands;
  for (const Value input : inputs) {
    const std::optional<Tensor> tensor = constant(ExpandWeights(*this, input));
    if (!tensor) return std::nullopt;
    operands.push_back(*tensor);
  }
  if (!FoldBudget::Admit(op, operands, results)) return std::nullopt;
  const std::optional<Tensor> deferred =
      DeferFold(op, operands, results[0], evaluator_);
  absl::StatusOr<std::vector<Tensor>> tensors =
      deferred ? std::vector{*deferred} : evaluator_(op, operands);
  if (!tensors.ok())
    return Values{Fail(Annotate(tensors.status(), Describe(op)))};
  // A view of weights is still weights.
  if (!IsAnyOf<op::Reshape>(op)) FoldBudget::Record(*tensors);
  Values outputs;
  for (Tensor& tensor : *tensors)
    outputs.push_back(Constant(std::move(tensor)));
  return outputs;
}

Values Builder::AddNode(Op op, const Values& inputs, std::vector<Type> types) {
  const uint64_t hash = HashOf(op, inputs);
  const auto [begin, end] = nodes_by_operands_.equal_range(hash);
  for (auto entry = begin; entry != end; ++entry) {
    const Node& node = graph_.nodes_[entry->second];
    if (node.inputs == inputs && node.op == op) return node.outputs;
  }
  const auto index = static_cast<int>(graph_.nodes_.size());
  Values outputs;
  for (Type& type : types)
    outputs.push_back(AddValue(std::move(type), index, std::nullopt));
  graph_.nodes_.push_back({std::move(op), inputs, outputs, name_});
  nodes_by_operands_.emplace(hash, index);
  return outputs;
}

Value Builder::AddValue(Type type, int producer,
                        std::optional<Tensor> constant) {
  graph_.values_.push_back({std::move(type), producer, std::move(constant)});
  return {graph_.value_count() - 1};
}

Type Builder::type(Value value) const {
  return value.valid() ? graph_.type(value) : Type{};
}
DType Builder::dtype(Value value) const {
  return value.valid() ? graph_.type(value).dtype : DType::kF32;
}
int Builder::rank(Value value) const {
  return value.valid() ? graph_.type(value).rank() : 0;
}

Dim Builder::dim(Value value, int64_t axis) {
  const int count = rank(value);
  if (axis < -count || axis >= count) {
    Fail(Invalid(ToString(type(value)), " has no axis ", axis));
    return 1;
  }
  return graph_.type(value).dims[axis < 0 ? axis + count : axis];
}

std::optional<Tensor> Builder::constant(Value value) const {
  return value.valid() ? graph_.values_[value.id].constant : std::nullopt;
}

std::optional<Node> Builder::producer(Value value) const {
  const Node* node = value.valid() ? graph_.producer(value) : nullptr;
  return node != nullptr ? std::optional(*node) : std::nullopt;
}

Value Builder::Constant(absl::StatusOr<Tensor> tensor) {
  if (!tensor.ok()) return Fail(tensor.status());
  Type type = {tensor->dtype(), ToDims(tensor->shape())};
  if (!SmallShape(type))
    return AddValue(std::move(type), -1, *std::move(tensor));
  std::string key = TypeString(*tensor);
  key.append(reinterpret_cast<const char*>(tensor->bytes()),
             tensor->byte_size());
  Value& value = small_constants_[key];
  if (!value.valid()) value = AddValue(std::move(type), -1, *std::move(tensor));
  return value;
}

Value Builder::Scalar(DType dtype, double value) {
  return Constant(MakeTensor<double>(dtype, {}, {value}));
}

Value Builder::FromSizes(const Dims& sizes) {
  return Emit(op::SizeValues{DType::kI64, {std::ssize(sizes)}, sizes}, {});
}

Dims Builder::ToSizes(Value value) {
  value = Cast(value, DType::kI64);
  if (const std::optional<Tensor> tensor = constant(value);
      tensor && tensor->size() <= kMaxConstantSizes) {
    return ToDims(ToVector<int64_t>(*tensor));
  }
  if (!SmallShape(type(value))) {
    Fail(Unsupported("sizes must come in a short tensor of fixed shape, not ",
                     ToString(type(value))));
  }
  if (!status_.ok()) return {};
  Dims sizes = KnownElements(value);
  if (AllKnown(sizes)) return sizes;
  Dims symbols;
  std::vector<int64_t> positions;
  for (int i = 0; i < std::ssize(sizes); ++i) {
    if (sizes[i].known()) continue;
    sizes[i] = symbols.emplace_back(
        Dim::SignedSymbol(absl::StrCat("s", value.id, "_", i)));
    positions.push_back(i);
  }
  const Value flat = Reshape(value, {std::ssize(sizes)});
  const Value unknown =
      Emit(op::Gather{0}, {flat, FromSizes(ToDims(positions))});
  EmitAll(op::ReadSizes{symbols}, {unknown});
  if (value.valid()) known_elements_[value.id] = sizes;
  return sizes;
}

Dims Builder::KnownElements(Value value) const {
  const std::optional<Shape> shape = SmallShape(type(value));
  if (!value.valid() || !shape) return {};
  if (const Tensor* tensor = graph_.constant(value))
    return WholeElements(*tensor);
  const auto found = known_elements_.find(value.id);
  if (found != known_elements_.end()) return found->second;
  Dims unknown(ElementCount(*shape), Dim::Unknown());
  return unknown;
}

Value Builder::Apply(UnaryKind kind, Value x, double alpha, double beta) {
  return Emit(op::Unary{kind, alpha, beta}, {x});
}

Value Builder::Apply(BinaryKind kind, Value a, Value b) {
  return EmitElementwise(op::Binary{kind}, {a, b});
}

Value Builder::Select(Value condition, Value then, Value otherwise) {
  return EmitElementwise(op::Select{}, {condition, then, otherwise});
}

Value Builder::EmitElementwise(Op op, Values inputs) {
  int highest = 0;
  for (const Value input : inputs) highest = std::max(highest, rank(input));
  for (Value& input : inputs) input = WithRank(input, highest);
  return Emit(std::move(op), inputs);
}

Value Builder::WithRank(Value x, int rank) {
  Dims padded = dims(x);
  if (std::ssize(padded) >= rank) return x;
  padded.insert(padded.begin(), rank - padded.size(), 1);
  return Reshape(x, padded);
}

bool MovesNoData(const Dims& dims, const Axes& order) {
  Axes long_axes = order;
  std::erase_if(long_axes, [&](int axis) { return dims[axis] == 1; });
  return std::is_sorted(long_axes.begin(), long_axes.end());
}

}  // namespace inferry
