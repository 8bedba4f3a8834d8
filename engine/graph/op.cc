#include "engine/graph/op.h"

#include <array>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace inferry {
namespace {

// Each table is in the order of its enum or variant.
constexpr std::array kUnaryNames = {
    "Abs",     "Neg",      "Sign",      "Clamp", "Exp",         "Log",
    "Sqrt",    "Floor",    "Ceil",      "Round", "Sin",         "Cos",
    "Tan",     "Asin",     "Acos",      "Atan",  "Erf",         "Tanh",
    "Sigmoid", "Softplus", "LeakyRelu", "Elu",   "HardSigmoid", "HardSwish",
    "Silu",    "Gelu",     "GeluTanh"};
static_assert(kUnaryNames.size() ==
              static_cast<size_t>(UnaryKind::kGeluTanh) + 1);
constexpr std::array kBinaryNames = {
    "Add", "Sub", "Mul",    "Div",   "Pow",  "Mod",        "Remainder",
    "Min", "Max", "BitAnd", "Equal", "Less", "LessOrEqual"};
static_assert(kBinaryNames.size() ==
              static_cast<size_t>(BinaryKind::kLessOrEqual) + 1);
constexpr std::array kReduceNames = {"Sum", "Mean", "Product", "Min", "Max"};
constexpr std::array kOpNames = {"Unary",
                                 "Binary",
                                 "Select",
                                 "Cast",
                                 "Reshape",
                                 "Transpose",
                                 "Slice",
                                 "Concat",
                                 "Broadcast",
                                 "Pad",
                                 "Gather",
                                 "GatherElements",
                                 "ScatterElements",
                                 "GatherNd",
                                 "ScatterNd",
                                 "Reduce",
                                 "CumulativeSum",
                                 "TopK",
                                 "Softmax",
                                 "LayerNorm",
                                 "MatMul",
                                 "Conv",
                                 "Pool",
                                 "Resize",
                                 "GridSample",
                                 "RoiAlign",
                                 "Iota",
                                 "SizeValues",
                                 "ReadSizes",
                                 "NonZero",
                                 "NonMaxSuppression",
                                 "If",
                                 "Loop",
                                 "Random",
                                 "Reinterpret",
                                 "Check",
                                 "Fourier",
                                 "Survivors",
                                 "RoiPool",
                                 "Quantize",
                                 "Dequantize",
                                 "Lookup",
                                 "IntegerConv",
                                 "OnLevels",
                                 "Forest",
                                 "CouplePairs",
                                 "Attention"};
static_assert(kOpNames.size() == std::variant_size_v<OpVariant>);

std::string DescribeUnary(const op::Unary& unary) {
  if (unary.kind == UnaryKind::kClamp && unary.alpha == 0 &&
      std::isinf(unary.beta))
    return "Relu";
  return kUnaryNames[static_cast<size_t>(unary.kind)];
}

std::string DescribeWindow(const Window& window) {
  std::string text = absl::StrJoin(window.size, "x");
  if (ElementCount(window.strides) > 1)
    absl::StrAppend(&text, " /", absl::StrJoin(window.strides, "x"));
  return text;
}

std::string DescribeConv(const op::Conv& conv) {
  std::string text =
      conv.window.rank() == 0 ? "Dense" : "Conv " + DescribeWindow(conv.window);
  if (conv.groups > 1) absl::StrAppend(&text, " groups=", conv.groups);
  const auto add = [&](const std::optional<op::Unary>& activation) {
    if (!activation) return;
    text += activation->kind == UnaryKind::kLeakyRelu && !conv.slopes.empty()
                ? " +PRelu"
                : " +" + DescribeUnary(*activation);
  };
  add(conv.activation);
  if (conv.residual) text += " +residual";
  add(conv.final_activation);
  return text;
}

template <typename T>
void VisitSizes(T& attributes, const std::function<void(Dim&)>& visit) {
  const auto each = [&](Dims& dims) {
    for (Dim& dim : dims) visit(dim);
  };
  if constexpr (requires { attributes.dims; }) {
    each(attributes.dims);
  } else if constexpr (requires { attributes.window; }) {
    each(attributes.window.pad_before);
    each(attributes.window.pad_after);
  } else if constexpr (std::is_same_v<T, op::Slice>) {
    each(attributes.starts);
    each(attributes.sizes);
  } else if constexpr (std::is_same_v<T, op::Pad>) {
    each(attributes.before);
    each(attributes.after);
  } else if constexpr (std::is_same_v<T, op::SizeValues>) {
    each(attributes.values);
  } else if constexpr (std::is_same_v<T, op::TopK>) {
    visit(attributes.k);
  } else if constexpr (std::is_same_v<T, op::Iota>) {
    visit(attributes.count);
  } else if constexpr (std::is_same_v<T, op::IntegerConv>) {
    VisitSizes(attributes.conv, visit);
  } else if constexpr (std::is_same_v<T, op::OnLevels>) {
    std::visit([&](auto& inner) { VisitSizes(inner, visit); },
               attributes.inner);
  }
}

}  // namespace

std::string ToString(const Type& type) {
  return absl::StrCat(NameOf(type.dtype), ToString(type.dims));
}

Op::Op() = default;
Op::Op(const Op& other) = default;
Op::Op(Op&& other) noexcept = default;
Op& Op::operator=(const Op& other) = default;
Op& Op::operator=(Op&& other) noexcept = default;
Op::~Op() = default;

bool operator==(const Op& a, const Op& b) {
  return static_cast<const OpVariant&>(a) == static_cast<const OpVariant&>(b);
}

Op InnerOf(const op::OnLevels& op) {
  return std::visit([](const auto& inner) { return Op(inner); }, op.inner);
}

void ForEachSize(Op& op, const std::function<void(Dim&)>& visit) {
  std::visit([&](auto& attributes) { VisitSizes(attributes, visit); }, op);
}

Dims SizesOf(Op op) {
  Dims sizes;
  ForEachSize(op, [&](const Dim& dim) { sizes.push_back(dim); });
  return sizes;
}

std::vector<std::shared_ptr<const Graph>*> SubgraphsOf(Op& op) {
  if (auto* loop = std::get_if<op::Loop>(&op)) return {&loop->body};
  if (auto* choice = std::get_if<op::If>(&op))
    return {&choice->then_branch, &choice->else_branch};
  return {};
}

std::vector<const Graph*> SubgraphsOf(const Op& op) {
  if (const auto* loop = std::get_if<op::Loop>(&op)) return {loop->body.get()};
  if (const auto* choice = std::get_if<op::If>(&op))
    return {choice->then_branch.get(), choice->else_branch.get()};
  return {};
}

Dims SymbolsDefinedBy(const Op& op) {
  if (const auto* loop = std::get_if<op::Loop>(&op)) return loop->symbols;
  if (const auto* read = std::get_if<op::ReadSizes>(&op)) return read->symbols;
  if (const auto* branch = std::get_if<op::If>(&op)) return branch->symbols;
  if (const auto* found = std::get_if<op::NonZero>(&op)) return {found->count};
  if (const auto* kept = std::get_if<op::NonMaxSuppression>(&op))
    return {kept->count};
  return {};
}

std::string Describe(const Op& op) {
  if (const auto* unary = std::get_if<op::Unary>(&op))
    return DescribeUnary(*unary);
  if (const auto* conv = std::get_if<op::Conv>(&op)) return DescribeConv(*conv);
  if (const auto* integer = std::get_if<op::IntegerConv>(&op))
    return "Int8 " + DescribeConv(integer->conv);
  if (const auto* levels = std::get_if<op::OnLevels>(&op)) {
    return "Int8 " + Describe(InnerOf(*levels)) +
           (levels->activation ? " +" + DescribeUnary(*levels->activation)
                               : "");
  }
  if (const auto* binary = std::get_if<op::Binary>(&op)) {
    return kBinaryNames[static_cast<size_t>(binary->kind)];
  }
  if (const auto* reduce = std::get_if<op::Reduce>(&op)) {
    return absl::StrCat("Reduce",
                        kReduceNames[static_cast<size_t>(reduce->kind)]);
  }
  if (const auto* pool = std::get_if<op::Pool>(&op)) {
    return (pool->kind == op::Pool::kMax ? "MaxPool " : "AveragePool ") +
           DescribeWindow(pool->window);
  }
  return kOpNames[op.index()];
}

}  // namespace inferry
