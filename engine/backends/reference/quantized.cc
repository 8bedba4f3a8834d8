#include <cmath>
#include <limits>
#include <vector>

#include "engine/backends/reference/evaluate.h"
#include "engine/backends/reference/operations.h"
#include "engine/backends/reference/values.h"
#include "engine/backends/reference/walk.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/graph/fixed_point.h"
#include "engine/tensor/convert.h"

namespace inferry::reference {
namespace {

// Fills `out` with function(x, scale, zero).
template <typename Function>
absl::Status WithParameters(In in, Out out, const Function& function) {
  ASSIGN_OR_RETURN(const std::vector<double> x, Load<double>(in[0]));
  const std::span<const float> scales = in[1].values<float>();
  ASSIGN_OR_RETURN(const std::vector<double> zeros, Load<double>(in[2]));
  Walk value = Walk::Broadcasting(in[0].shape(), out[0].shape());
  Walk scale = Walk::Broadcasting(in[1].shape(), out[0].shape());
  Walk zero = Walk::Broadcasting(in[2].shape(), out[0].shape());
  ASSIGN_OR_RETURN(std::vector<double> results, Filled<double>(out[0].size()));
  RETURN_IF_ERROR(
      Pacer().ForEach(std::ssize(results), kElementWork, [&](int64_t i) {
        results[i] =
            function(x[value.Next()], scales[scale.Next()], zeros[zero.Next()]);
      }));
  return Save(results, out[0]);
}

absl::StatusOr<Tensor> Apply(const Op& op, const std::vector<Tensor>& inputs) {
  ASSIGN_OR_RETURN(std::vector<Tensor> outputs, Evaluate(op, inputs));
  return outputs[0];
}

// Applies a Quantize or a Dequantize.
absl::StatusOr<Tensor> Convert(const Op& op, const Tensor& x,
                               const Quantization& levels) {
  const Shape ones(x.rank(), 1);
  ASSIGN_OR_RETURN(const Tensor scale,
                   MakeTensor<float>(DType::kF32, ones, {levels.scale}));
  ASSIGN_OR_RETURN(const Tensor zero,
                   MakeTensor<int64_t>(levels.dtype, ones, {levels.zero}));
  return Apply(op, {x, scale, zero});
}

absl::StatusOr<Tensor> Quantized(const Tensor& x, const Quantization& levels) {
  return Convert(op::Quantize{levels.ties}, x, levels);
}

absl::StatusOr<Tensor> Dequantized(const Tensor& x,
                                   const Quantization& levels) {
  if (levels.dtype == DType::kF32) return x;
  return Convert(op::Dequantize{}, x, levels);
}

// In f64, which holds the sums of their products exactly. Each zero point
// serves an equal run of the levels.
absl::StatusOr<Tensor> LessZeros(const Tensor& levels, const Tensor& zeros) {
  ASSIGN_OR_RETURN(std::vector<double> values, Load<double>(levels));
  ASSIGN_OR_RETURN(const std::vector<double> points, Load<double>(zeros));
  RETURN_IF_ERROR(
      Pacer().ForEach(std::ssize(values), kElementWork, [&](size_t i) {
        values[i] -= points[i / (values.size() / points.size())];
      }));
  return SaveAs(DType::kF64, levels.shape(), values);
}

absl::StatusOr<Tensor> OutputStage(const op::IntegerConv& op, In in,
                                   const Tensor& sums) {
  using enum op::IntegerConv::Operand;
  ASSIGN_OR_RETURN(const std::vector<double> scales, Load<double>(in[kScales]));
  const std::span<const float> bias = in[kBias].values<float>();
  const std::optional<FixedPoint> fixed =
      FixedPointOf(op, in[kScales], in[kBias]);
  ASSIGN_OR_RETURN(std::vector<double> values, Load<double>(sums));
  Pacer pacer;
  for (size_t i = 0; i < values.size(); ++i) {
    RETURN_IF_ERROR(pacer.Spend(kElementWork));
    const size_t o = i % scales.size();
    values[i] =
        fixed ? FixedPointSteps(
                    static_cast<int32_t>(static_cast<int64_t>(values[i])),
                    fixed->bias[o], fixed->multipliers[o], fixed->shifts[o]) *
                    double{FirstRounding(op)->scale}
              : values[i] * scales[o] + bias[o];
  }
  ASSIGN_OR_RETURN(Tensor y, SaveAs(DType::kF32, sums.shape(), values));
  if (op.conv.activation) {
    ASSIGN_OR_RETURN(y, Apply(*op.conv.activation, {y}));
  }
  if (op.before_residual) {
    ASSIGN_OR_RETURN(y, Quantized(y, *op.before_residual));
    ASSIGN_OR_RETURN(y, Dequantized(y, *op.before_residual));
  }
  if (op.conv.residual) {
    Tensor residual = in[kResidual];
    if (op.residual) {
      ASSIGN_OR_RETURN(residual, Dequantized(residual, *op.residual));
    }
    ASSIGN_OR_RETURN(y, Apply(op::Binary{BinaryKind::kAdd}, {y, residual}));
  }
  if (op.conv.final_activation) {
    ASSIGN_OR_RETURN(y, Apply(*op.conv.final_activation, {y}));
  }
  return op.output ? Quantized(y, *op.output) : y;
}

}  // namespace

absl::Status Run(const op::Quantize& op, In in, Out out) {
  return WithParameters(in, out, [&](double x, float scale, double zero) {
    // The formats divide in f32, which decides what is a tie.
    const float steps = static_cast<float>(x) / scale;
    if (std::isnan(steps)) return std::numeric_limits<double>::lowest();
    return zero +
           (op.ties == Ties::kAway ? std::round(steps) : std::nearbyint(steps));
  });
}

absl::Status Run(const op::Dequantize& /*op*/, In in, Out out) {
  return WithParameters(in, out, [](double x, float scale, double zero) {
    return (x - zero) * scale;
  });
}

absl::Status Run(const op::Lookup& /*op*/, In in, Out out) {
  const Copier copy(in[1], out[0]);
  const std::span<const uint8_t> bytes = in[0].values<uint8_t>();
  return Pacer().ForEach(std::ssize(bytes), kMoveWork,
                         [&](int64_t i) { copy(bytes[i], i); });
}

absl::Status Run(const op::IntegerConv& op, In in, Out out) {
  using enum op::IntegerConv::Operand;
  ASSIGN_OR_RETURN(const Tensor x, LessZeros(in[kInput], in[kInputZero]));
  ASSIGN_OR_RETURN(const Tensor filters,
                   LessZeros(in[kFilters], in[kFilterZeros]));
  ASSIGN_OR_RETURN(const Tensor bias,
                   Tensor::Zeros(DType::kF64, in[kFilterZeros].shape()));
  ASSIGN_OR_RETURN(Tensor y, Apply(op::Conv{op.conv.window, op.conv.groups},
                                   {x, filters, bias}));
  if (op.scaled) {
    ASSIGN_OR_RETURN(y, OutputStage(op, in, y));
  }
  ASSIGN_OR_RETURN(const std::vector<double> values, Load<double>(y));
  return Save(values, out[0]);
}

absl::Status Run(const op::OnLevels& op, In in, Out out) {
  std::vector<Tensor> operands;
  for (size_t i = 0; i < in.size(); ++i) {
    ASSIGN_OR_RETURN(operands.emplace_back(), Dequantized(in[i], op.inputs[i]));
  }
  ASSIGN_OR_RETURN(Tensor y, Apply(InnerOf(op), operands));
  if (op.activation) {
    ASSIGN_OR_RETURN(y, Apply(*op.activation, {y}));
  }
  ASSIGN_OR_RETURN(y, Quantized(y, op.output));
  return CopyAll(y, out[0]);
}

}  // namespace inferry::reference
