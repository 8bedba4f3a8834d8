#include <cmath>
#include <functional>
#include <limits>
#include <type_traits>

#include "engine/backends/cpu/elementwise/strided_loop.h"
#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/movement/words.h"
#include "engine/backends/cpu/simd/simd.h"

namespace inferry::cpu {
namespace {

using BlockFunction = void (*)(const Block&);

Prepared KernelIfAny(const Graph& graph, const Node& node, BlockFunction body) {
  if (body == nullptr) return std::nullopt;
  return ElementwiseKernel(graph, node, body);
}

template <typename T, typename Result, typename Function>
void Combine(const Block& block) {
  Fill(block, [](const Block& b, int64_t row, int64_t i) -> Result {
    return Function()(At<T>(b.in[0], row, i), At<T>(b.in[1], row, i));
  });
}

struct Power {
  template <typename T>
  T operator()(T base, T exponent) const {
    return exponent == 2 ? base * base : std::pow(base, exponent);
  }
};

template <typename T>
BlockFunction ComparisonFor(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::kEqual:
      return Combine<T, uint8_t, std::equal_to<>>;
    case BinaryKind::kLess:
      return Combine<T, uint8_t, std::less<>>;
    case BinaryKind::kLessOrEqual:
      return Combine<T, uint8_t, std::less_equal<>>;
    default:
      return nullptr;
  }
}

template <typename T>
BlockFunction IntegerFunctionFor(BinaryKind kind) {
  using Wrapping = std::make_unsigned_t<T>;
  switch (kind) {
    case BinaryKind::kAdd:
      return Combine<Wrapping, Wrapping, std::plus<>>;
    case BinaryKind::kSub:
      return Combine<Wrapping, Wrapping, std::minus<>>;
    case BinaryKind::kMul:
      return Combine<Wrapping, Wrapping, std::multiplies<>>;
    default:
      return ComparisonFor<T>(kind);
  }
}

BlockFunction ScalarFunctionFor(BinaryKind kind, DType dtype) {
  switch (dtype) {
    case DType::kF32:
      if (kind == BinaryKind::kPow) return Combine<float, float, Power>;
      return ComparisonFor<float>(kind);
    case DType::kF64:
      if (kind == BinaryKind::kPow) return Combine<double, double, Power>;
      return ComparisonFor<double>(kind);
    case DType::kI32:
      return IntegerFunctionFor<int32_t>(kind);
    case DType::kI64:
      return IntegerFunctionFor<int64_t>(kind);
    case DType::kBool:
      if (kind == BinaryKind::kAdd)
        return Combine<uint8_t, uint8_t, std::logical_or<>>;
      if (kind == BinaryKind::kMul)
        return Combine<uint8_t, uint8_t, std::logical_and<>>;
      return ComparisonFor<uint8_t>(kind);
    default:
      return nullptr;
  }
}

template <typename Word>
void Select(const Block& block) {
  Fill(block, [](const Block& b, int64_t row, int64_t i) {
    const Word then = At<Word>(b.in[1], row, i);
    const Word otherwise = At<Word>(b.in[2], row, i);
    return At<uint8_t>(b.in[0], row, i) != 0 ? then : otherwise;
  });
}

// By the rules of tensor/convert.h.
template <typename From, typename To>
void Cast(const Block& block) {
  Fill(block, [](const Block& b, int64_t row, int64_t i) -> To {
    const From x = At<From>(b.in[0], row, i);
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                  !std::is_same_v<To, bool>) {
      using Limits = std::numeric_limits<To>;
      if (std::isnan(x)) return 0;
      if (x <= static_cast<From>(Limits::min())) return Limits::min();
      if (x >= static_cast<From>(Limits::max())) return Limits::max();
    }
    return static_cast<To>(x);
  });
}

template <typename From>
BlockFunction CastFrom(DType to) {
  switch (to) {
    case DType::kF32:
      return Cast<From, float>;
    case DType::kF64:
      return Cast<From, double>;
    case DType::kI32:
      return Cast<From, int32_t>;
    case DType::kI64:
      return Cast<From, int64_t>;
    case DType::kU8:
      return Cast<From, uint8_t>;
    case DType::kBool:
      return Cast<From, bool>;
    default:
      return nullptr;
  }
}

BlockFunction CastFor(DType from, DType to) {
  switch (from) {
    case DType::kF32:
      return CastFrom<float>(to);
    case DType::kF64:
      return CastFrom<double>(to);
    case DType::kI32:
      return CastFrom<int32_t>(to);
    case DType::kI64:
      return CastFrom<int64_t>(to);
    case DType::kU8:
    case DType::kBool:
      return CastFrom<uint8_t>(to);
    default:
      return nullptr;
  }
}

}  // namespace

Kernel ElementwiseKernel(const Graph& graph, const Node& node,
                         const std::function<void(const Block&)>& body) {
  Kernel kernel{[body](const BindArgs& args) -> absl::StatusOr<Launch> {
    std::vector operands = {StridedLoop::Broadcasting(args.outputs[0])};
    for (const TensorType& input : args.inputs)
      operands.push_back(StridedLoop::Broadcasting(input));
    const StridedLoop loop(args.outputs[0].shape, operands);
    return Launch{[loop, body](const RunArgs& run) {
                    return loop.Run(run, run.inputs, body);
                  },
                  loop.bytes()};
  }};
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (graph.constant(node.inputs[i]) == nullptr &&
        graph.type(node.inputs[i]) == graph.type(node.outputs[0])) {
      kernel.overwritable_input = i;
      break;
    }
  }
  return kernel;
}

bool IsVectorArithmetic(const Graph& graph, const Node& node) {
  if (!IsAllF32OrF64(graph, node)) return false;
  if (const auto* unary = node.as<op::Unary>()) {
    return !std::isnan(unary->alpha) && !std::isnan(unary->beta);
  }
  const auto* binary = node.as<op::Binary>();
  if (binary == nullptr) return false;
  using enum BinaryKind;
  const BinaryKind kind = binary->kind;
  return kind == kAdd || kind == kSub || kind == kMul || kind == kDiv ||
         kind == kMin || kind == kMax;
}

Prepared PrepareUnary(const Graph& graph, const Node& node) {
  if (!IsVectorArithmetic(graph, node) || !IsAllF32(graph, node))
    return std::nullopt;
  const op::Unary op = *node.as<op::Unary>();
  // Both tensors are dense, so every block is one row.
  return ElementwiseKernel(graph, node, [op](const Block& block) {
    simd::Unary(op, block.in[0].row<float>(0), block.out.row<float>(0),
                block.columns);
  });
}

Prepared PrepareBinary(const Graph& graph, const Node& node) {
  const BinaryKind kind = node.as<op::Binary>()->kind;
  if (IsVectorArithmetic(graph, node) && IsAllF32(graph, node)) {
    return ElementwiseKernel(graph, node, [kind](const Block& block) {
      simd::Binary(kind, DType::kF32, block);
    });
  }
  const DType dtype = graph.type(node.inputs[0]).dtype;
  if (graph.type(node.inputs[1]).dtype != dtype) return std::nullopt;
  return KernelIfAny(graph, node, ScalarFunctionFor(kind, dtype));
}

Prepared PrepareSelect(const Graph& graph, const Node& node) {
  return KernelIfAny(graph, node,
                     WithWordOf(graph.type(node.outputs[0]).dtype,
                                []<typename Word>(Word) -> BlockFunction {
                                  return Select<Word>;
                                }));
}

Prepared PrepareCast(const Graph& graph, const Node& node) {
  return KernelIfAny(
      graph, node,
      CastFor(graph.type(node.inputs[0]).dtype, node.as<op::Cast>()->to));
}

}  // namespace inferry::cpu
