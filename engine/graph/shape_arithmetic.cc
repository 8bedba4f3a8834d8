#include "engine/graph/shape_arithmetic.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "engine/tensor/convert.h"

namespace inferry {
namespace {

constexpr int64_t kMaxElementsFollowed = 64;
// Every whole number up to this is exact in f32.
constexpr double kLargestExactFloat = 1 << 24;

bool HoldsSizes(DType dtype) {
  return dtype == DType::kI64 || dtype == DType::kI32 || dtype == DType::kF32 ||
         dtype == DType::kF64;
}

// 1 or 0 where the bounds of the sizes decide it.
Dim Decide(bool certainly, bool certainly_not) {
  if (certainly) return 1;
  return certainly_not ? 0 : Dim::Unknown();
}

Dim DivideTowardsZero(const Dim& a, const Dim& b) {
  if (b.lowest() < 0) return Dim::Unknown();
  return IfNegative(a, 0 - FloorDiv(0 - a, b), FloorDiv(a, b));
}

Dim ComputeBinary(BinaryKind kind, DType dtype, const Dim& a, const Dim& b) {
  if (!a.known() || !b.known()) return Dim::Unknown();
  if (dtype == DType::kBool && kind < BinaryKind::kEqual) return Dim::Unknown();
  Dim gap = a - b;
  switch (kind) {
    case BinaryKind::kAdd:
      return a + b;
    case BinaryKind::kSub:
      return gap;
    case BinaryKind::kMul:
      return a * b;
    case BinaryKind::kDiv:
      return IsFloat(dtype) ? Dim::Unknown() : DivideTowardsZero(a, b);
    case BinaryKind::kMod:
      return a - FloorDiv(a, b) * b;
    case BinaryKind::kMin:
      return Min(a, b);
    case BinaryKind::kMax:
      return Max(a, b);
    case BinaryKind::kEqual:
      return Decide(gap == 0, gap.lowest() > 0 || gap.highest() < 0);
    case BinaryKind::kLess:
      return Decide(gap.highest() < 0, gap.lowest() >= 0);
    case BinaryKind::kLessOrEqual:
      return Decide(gap.highest() <= 0, gap.lowest() > 0);
    default:
      return Dim::Unknown();
  }
}

Dim ComputeUnary(UnaryKind kind, const Dim& x) {
  if (kind == UnaryKind::kNeg) return 0 - x;
  const bool rounds = kind == UnaryKind::kFloor || kind == UnaryKind::kCeil ||
                      kind == UnaryKind::kRound;
  return rounds ? x : Dim::Unknown();
}

Dim ComputeOne(const Op& op, DType dtype, const Dims& x) {
  if (const auto* unary = std::get_if<op::Unary>(&op))
    return ComputeUnary(unary->kind, x[0]);
  if (const auto* binary = std::get_if<op::Binary>(&op))
    return ComputeBinary(binary->kind, dtype, x[0], x[1]);
  if (const auto* cast = std::get_if<op::Cast>(&op)) {
    if (cast->to == DType::kBool) return Decide(x[0].lowest() > 0, x[0] == 0);
    const bool fits = !x[0].is_constant() || cast->to == DType::kI64 ||
                      std::abs(x[0].lowest()) <= kLargestExactFloat;
    return HoldsSizes(cast->to) && fits ? x[0] : Dim::Unknown();
  }
  if (!x[0].is_constant()) return Dim::Unknown();
  return x[0] != 0 ? x[1] : x[2];
}

// ComputeOne, and a formula where that cannot decide.
Dim FormulaOfOne(const Op& op, DType dtype, const Dims& x) {
  if (Dim decided = ComputeOne(op, dtype, x); decided.known()) return decided;
  if (!std::ranges::all_of(x, &Dim::known)) return Dim::Unknown();
  if (op == Op(op::Cast{DType::kBool})) return 1 - AreEqual(x[0], 0);
  if (IsAnyOf<op::Select>(op)) return IfNegative(x[0] - 1, x[2], x[1]);
  const auto* binary = std::get_if<op::Binary>(&op);
  if (binary == nullptr) return Dim::Unknown();
  switch (binary->kind) {
    case BinaryKind::kEqual:
      return AreEqual(x[0], x[1]);
    case BinaryKind::kLess:
      return IfNegative(x[0] - x[1], 1, 0);
    case BinaryKind::kLessOrEqual:
      return IfNegative(x[1] - x[0], 0, 1);
    case BinaryKind::kAdd:
      return dtype == DType::kBool ? Max(x[0], x[1]) : Dim::Unknown();
    case BinaryKind::kMul:
      return dtype == DType::kBool ? Min(x[0], x[1]) : Dim::Unknown();
    default:
      return Dim::Unknown();
  }
}

// Runs a movement on the positions of the elements, so that the evaluator's
// definition of it serves here too. `indices` is its last operand, if any.
Dims Move(const Op& op, std::span<const Type> operands,
          std::span<const Dims> elements, const std::optional<Tensor>& indices,
          Evaluator evaluator) {
  Dims pool;
  std::vector<Tensor> positions;
  for (size_t i = 0; i < operands.size(); ++i) {
    std::vector<int64_t> numbers(elements[i].size());
    std::iota(numbers.begin(), numbers.end(), std::ssize(pool));
    pool.insert(pool.end(), elements[i].begin(), elements[i].end());
    auto tensor = MakeTensor(
        DType::kI64, SmallShape(operands[i]).value_or(Shape{-1}), numbers);
    if (!tensor.ok()) return {};
    positions.push_back(*std::move(tensor));
  }
  if (indices) positions.push_back(*indices);
  const auto moved = evaluator(op, positions);
  if (!moved.ok()) return {};
  Dims result;
  for (const int64_t position : moved->front().values<int64_t>())
    result.push_back(pool[position]);
  return result;
}

Dims ComputeElementwise(const Op& op, std::span<const Type> operands,
                        std::span<const Dims> elements, const Shape& shape,
                        Evaluator evaluator, decltype(&ComputeOne) compute) {
  std::vector<Dims> spread;
  for (size_t i = 0; i < operands.size(); ++i) {
    spread.push_back(Move(op::Broadcast{ToDims(shape)}, operands.subspan(i, 1),
                          elements.subspan(i, 1), std::nullopt, evaluator));
    if (spread.back().empty()) return {};
  }
  Dims result;
  for (int64_t i = 0; i < ElementCount(shape); ++i) {
    Dims x;
    for (const Dims& operand : spread) x.push_back(operand[i]);
    result.push_back(compute(op, operands[0].dtype, x));
  }
  return result;
}

Dims ComputeGather(const Op& op, std::span<const Type> operands,
                   std::span<const Dims> elements, Evaluator evaluator) {
  const std::optional<Shape> indices = ConstantShape(elements[1]);
  const std::optional<Shape> shape = SmallShape(operands[1]);
  if (!indices || !shape) return {};
  const absl::StatusOr<Tensor> tensor =
      MakeTensor(DType::kI64, *shape, *indices);
  if (!tensor.ok()) return {};
  return Move(op, operands.first(1), elements.first(1), *tensor, evaluator);
}

Dims ComputeTotal(ReduceKind kind, DType dtype, const Dims& elements) {
  if (!HoldsSizes(dtype)) return {};
  if (kind == ReduceKind::kProduct) return {Product(elements)};
  if (kind == ReduceKind::kMean) return {};
  const BinaryKind combine = kind == ReduceKind::kSum   ? BinaryKind::kAdd
                             : kind == ReduceKind::kMin ? BinaryKind::kMin
                                                        : BinaryKind::kMax;
  Dim total = elements[0];
  for (size_t i = 1; i < elements.size(); ++i)
    total = ComputeBinary(combine, dtype, total, elements[i]);
  return {total};
}

Dims FollowFormulas(const Builder& b, Value value, int depth,
                    std::unordered_map<int, Dims>& followed) {
  constexpr int kMaxDepth = 64;
  if (followed.contains(value.id)) return followed[value.id];
  Dims known = b.KnownElements(value);
  const std::optional<Shape> shape = SmallShape(b.type(value));
  const std::optional<Node> node = b.producer(value);
  if (std::ranges::all_of(known, &Dim::known) || !shape || !node ||
      depth == kMaxDepth) {
    return known;
  }
  std::vector<Type> operands;
  std::vector<Dims> elements;
  for (const Value input : node->inputs) {
    operands.push_back(b.type(input));
    elements.push_back(FollowFormulas(b, input, depth + 1, followed));
  }
  const Dims formulas =
      IsElementwise(node->op)
          ? ComputeElementwise(node->op, operands, elements, *shape,
                               b.evaluator(), FormulaOfOne)
          : ComputeElements(node->op, operands, elements, *shape,
                            b.evaluator());
  return followed[value.id] = formulas.empty() ? known : formulas;
}

}  // namespace

Dim AreEqual(const Dim& a, const Dim& b) {
  return IfNegative(a - b, 0, IfNegative(b - a, 0, 1));
}

Dims ElementsAsFormulas(const Builder& b, Value value) {
  std::unordered_map<int, Dims> followed;
  return FollowFormulas(b, value, 0, followed);
}

std::optional<Shape> SmallShape(const Type& type) {
  std::optional<Shape> shape = ConstantShape(type.dims);
  if (shape && ElementCount(*shape) > kMaxElementsFollowed) return std::nullopt;
  return shape;
}

Dims WholeElements(const Tensor& tensor) {
  if (tensor.dtype() == DType::kI64) return ToDims(ToVector<int64_t>(tensor));
  const bool followed =
      HoldsSizes(tensor.dtype()) || tensor.dtype() == DType::kBool;
  Dims elements;
  for (const double value : ToVector<double>(tensor)) {
    // Minus zero would come back as zero.
    const bool whole =
        value == std::floor(value) && (value != 0 || !std::signbit(value)) &&
        (!IsFloat(tensor.dtype()) || std::abs(value) <= kLargestExactFloat);
    elements.push_back(followed && whole ? static_cast<int64_t>(value)
                                         : Dim::Unknown());
  }
  return elements;
}

Dims ComputeElements(const Op& op, std::span<const Type> operands,
                     std::span<const Dims> elements, const Shape& shape,
                     Evaluator evaluator) {
  if (const auto* sizes = std::get_if<op::SizeValues>(&op))
    return sizes->values;
  const auto any_known = [](const Dims& dims) {
    return std::any_of(dims.begin(), dims.end(),
                       [](const Dim& dim) { return dim.known(); });
  };
  if (std::none_of(elements.begin(), elements.end(), any_known) ||
      !ConstantShape(SizesOf(op)))
    return {};
  if (IsElementwise(op))
    return ComputeElementwise(op, operands, elements, shape, evaluator,
                              ComputeOne);
  if (IsAnyOf<op::Reshape, op::Transpose, op::Slice, op::Concat, op::Broadcast>(
          op)) {
    return Move(op, operands, elements, std::nullopt, evaluator);
  }
  if (IsAnyOf<op::Gather>(op))
    return ComputeGather(op, operands, elements, evaluator);
  if (const auto* reduce = std::get_if<op::Reduce>(&op);
      reduce != nullptr && ElementCount(shape) == 1) {
    return ComputeTotal(reduce->kind, operands[0].dtype, elements[0]);
  }
  return {};
}

}  // namespace inferry
