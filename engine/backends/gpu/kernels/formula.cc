#include "engine/backends/gpu/kernels/formula.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/substitute.h"
#include "engine/tensor/convert.h"

namespace inferry::gpu {
namespace {

using absl::Substitute;

// Of $0, with alpha as $1 and beta as $2.
const char* FloatPattern(UnaryKind kind) {
  switch (kind) {
    case UnaryKind::kAbs:
      return "fabs($0)";
    case UnaryKind::kNeg:
      return "-$0";
    case UnaryKind::kSign:
      return "$0 > 0.0f ? 1.0f : $0 < 0.0f ? -1.0f : $0";
    case UnaryKind::kClamp:
      return "smaller(larger($0, $1), $2)";
    case UnaryKind::kExp:
      return "exp($0)";
    case UnaryKind::kLog:
      return "log($0)";
    case UnaryKind::kSqrt:
      return "sqrt($0)";
    case UnaryKind::kFloor:
      return "floor($0)";
    case UnaryKind::kCeil:
      return "ceil($0)";
    case UnaryKind::kRound:
      return "rint($0)";
    case UnaryKind::kSin:
      return "sin($0)";
    case UnaryKind::kCos:
      return "cos($0)";
    case UnaryKind::kTan:
      return "tan($0)";
    case UnaryKind::kAsin:
      return "asin($0)";
    case UnaryKind::kAcos:
      return "acos($0)";
    case UnaryKind::kAtan:
      return "atan($0)";
    case UnaryKind::kErf:
      return "erf($0)";
    case UnaryKind::kTanh:
      return "tanh($0)";
    case UnaryKind::kSigmoid:
      return "1.0f / (1.0f + exp(-$0))";
    case UnaryKind::kSoftplus:
      return "larger($0, 0.0f) + log1p(exp(-fabs($0)))";
    case UnaryKind::kLeakyRelu:
      return "$0 < 0.0f ? $1 * $0 : $0";
    case UnaryKind::kElu:
      return "$0 < 0.0f ? $1 * expm1($0) : $0";
    case UnaryKind::kHardSigmoid:
      return "smaller(larger(fma($1, $0, $2), 0.0f), 1.0f)";
    case UnaryKind::kHardSwish:
      return "$0 * smaller(larger(fma($1, $0, $2), 0.0f), 1.0f)";
    case UnaryKind::kSilu:
      return "$0 / (1.0f + exp(-$0))";
    case UnaryKind::kGelu:
      return "0.5f * $0 * (1.0f + erf($0 * 0.70710678f))";
    case UnaryKind::kGeluTanh:
      return "$0 / (1.0f + exp(-1.5957691f * ($0 + 0.044715f * $0 * $0 * $0)))";
  }
  return "$0";
}

// Of $0 and $1. Null where there is none. Integers wrap.
const char* BinaryPattern(BinaryKind kind, bool on_floats) {
  switch (kind) {
    case BinaryKind::kAdd:
      return on_floats ? "$0 + $1" : "(long)((ulong)$0 + (ulong)$1)";
    case BinaryKind::kSub:
      return on_floats ? "$0 - $1" : "(long)((ulong)$0 - (ulong)$1)";
    case BinaryKind::kMul:
      return on_floats ? "$0 * $1" : "(long)((ulong)$0 * (ulong)$1)";
    case BinaryKind::kDiv:
      return "$0 / $1";
    case BinaryKind::kPow:
      return on_floats ? "pow($0, $1)" : nullptr;
    case BinaryKind::kMod:
      return on_floats
                 ? "fmod($0, $1) == 0.0f ? copysign(0.0f, $1) : "
                   "(fmod($0, $1) < 0.0f) != ($1 < 0.0f) ? "
                   "fmod($0, $1) + $1 : fmod($0, $1)"
                 : "$0 % $1 != 0 && ($0 < 0) != ($1 < 0) ? $0 % $1 + $1 : $0 % "
                   "$1";
    case BinaryKind::kRemainder:
      return on_floats ? "fmod($0, $1)" : "$0 % $1";
    case BinaryKind::kMin:
      return on_floats ? "smaller($0, $1)" : "$0 < $1 ? $0 : $1";
    case BinaryKind::kMax:
      return on_floats ? "larger($0, $1)" : "$0 > $1 ? $0 : $1";
    case BinaryKind::kBitAnd:
      return "$0 & $1";
    case BinaryKind::kEqual:
      return "$0 == $1";
    case BinaryKind::kLess:
      return "$0 < $1";
    case BinaryKind::kLessOrEqual:
      return "$0 <= $1";
  }
  return nullptr;
}

// `value` as the nearest integer of `dtype`, in a kernel's words.
Code Saturated(DType dtype, double value) {
  const int64_t number =
      ToVector<int64_t>(MakeTensor<double>(dtype, {}, {value}).value())[0];
  return absl::StrCat("((long)", static_cast<uint64_t>(number), "ul)");
}

Code UnaryCode(KernelWriter& k, const op::Unary& op, DType dtype,
               const Code& x) {
  if (IsFloat(dtype)) {
    const std::string pattern = FloatPattern(op.kind);
    const auto number = [&](const char* mark, double value) {
      return pattern.find(mark) == std::string::npos ? "" : k.Float(value);
    };
    const Code alpha = number("$1", op.alpha);
    return Substitute(pattern, x, alpha, number("$2", op.beta));
  }
  switch (op.kind) {
    case UnaryKind::kAbs:
      return Substitute("$0 < 0 ? (long)(0ul - (ulong)$0) : $0", x);
    case UnaryKind::kNeg:
      return Substitute("(long)(0ul - (ulong)$0)", x);
    case UnaryKind::kSign:
      return Substitute("$0 > 0 ? 1 : $0 < 0 ? -1 : 0", x);
    default:
      return Substitute("$0 > $2 || $1 > $2 ? $2 : $0 < $1 ? $1 : $0", x,
                        Saturated(dtype, op.alpha), Saturated(dtype, op.beta));
  }
}

Code CastCode(DType from, DType to, const Code& x) {
  if (IsFloat(to)) return Decoded(to, Encoded(to, "((float)" + x + ")"));
  if (to == DType::kBool) return x + " != 0";
  if (!IsFloat(from)) return x;
  return Substitute(
      "$0 != $0 ? 0 : $0 <= (float)$1 ? $1 : $0 >= (float)$2 ? $2 : (long)$0",
      x, Saturated(to, -INFINITY), Saturated(to, INFINITY));
}

}  // namespace

bool IsFormula(const Graph& graph, const Node& node) {
  const auto supported = [&](Value value) {
    return IsSupported(graph.type(value).dtype);
  };
  if (!IsElementwise(node.op) ||
      IsAnyOf<op::Quantize, op::Dequantize>(node.op) ||
      !supported(node.outputs[0]) ||
      !std::ranges::all_of(node.inputs, supported)) {
    return false;
  }
  const auto* binary = node.as<op::Binary>();
  if (binary == nullptr || IsFloat(graph.type(node.inputs[0]).dtype))
    return true;
  if (binary->kind != BinaryKind::kDiv && binary->kind != BinaryKind::kMod &&
      binary->kind != BinaryKind::kRemainder) {
    return BinaryPattern(binary->kind, false) != nullptr;
  }
  // The lowest integer divided by -1 would trap too.
  const Tensor* divisor = graph.constant(node.inputs[1]);
  return divisor != nullptr &&
         std::ranges::none_of(ToVector<int64_t>(*divisor),
                              [](int64_t by) { return by == 0 || by == -1; });
}

Formula Formula::Of(const View& view) {
  Formula formula(view.shape);
  formula.Read(view);
  return formula;
}

Formula::Term Formula::Read(const View& view) {
  views_.push_back(view.Broadcast(shape_));
  terms_.push_back({Definition::kView, view.dtype});
  return last();
}

Formula::Term Formula::Constant(float value) {
  terms_.push_back({Definition::kConstant, DType::kF32, value});
  return last();
}

Formula::Term Formula::Apply(const Op& op, std::vector<Term> operands) {
  DType dtype = terms_[operands.back()].dtype;
  if (const auto* cast = std::get_if<op::Cast>(&op)) dtype = cast->to;
  if (const auto* binary = std::get_if<op::Binary>(&op);
      binary != nullptr && binary->kind >= BinaryKind::kEqual) {
    dtype = DType::kBool;
  }
  terms_.push_back({Definition::kOperation, dtype, 0, op, std::move(operands)});
  return last();
}

Code Formula::Write(KernelWriter& k, const Codes& elements) const {
  Codes values;
  auto element = elements.begin();
  for (const Definition& term : terms_) {
    const auto operand = [&](int i) { return values[term.operands[i]]; };
    const auto operand_type = [&] { return terms_[term.operands[0]].dtype; };
    Code code;
    if (term.kind == Definition::kView) {
      code = *element++;
    } else if (term.kind == Definition::kConstant) {
      code = k.Float(term.constant);
    } else if (const auto* unary = std::get_if<op::Unary>(&term.op)) {
      code = UnaryCode(k, *unary, term.dtype, operand(0));
    } else if (const auto* binary = std::get_if<op::Binary>(&term.op)) {
      code = Substitute(BinaryPattern(binary->kind, IsFloat(operand_type())),
                        operand(0), operand(1));
    } else if (IsAnyOf<op::Cast>(term.op)) {
      code = CastCode(operand_type(), term.dtype, operand(0));
    } else {
      code =
          Substitute("$0 != 0 ? $1 : $2", operand(0), operand(1), operand(2));
    }
    if (term.kind == Definition::kOperation && !IsFloat(term.dtype)) {
      code = Decoded(term.dtype, Encoded(term.dtype, k.Let("long", code)));
    }
    values.push_back(k.Let(ValueType(term.dtype), code));
  }
  return values.back();
}

}  // namespace inferry::gpu
