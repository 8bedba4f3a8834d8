#include "engine/backends/cpu/int8/output_stage.h"

#include <algorithm>

#include "engine/graph/fixed_point.h"
#include "engine/tensor/convert.h"

namespace inferry::cpu {
namespace {

using simd::Clamp;
using simd::Interval;

double StepsPerUnit(const Quantization& levels) {
  return simd::TiePush(levels.ties) / levels.scale;
}

Interval IntervalOf(const std::optional<op::Unary>& clamp, double gain) {
  if (!clamp) return {};
  return {static_cast<float>(clamp->alpha * gain),
          static_cast<float>(clamp->beta * gain)};
}

Interval StepsWithin(const std::optional<op::Unary>& clamp,
                     const Quantization& levels) {
  const Interval steps = IntervalOf(clamp, StepsPerUnit(levels));
  const auto lowest = static_cast<float>(-levels.zero);
  return {std::clamp(steps.low, lowest, lowest + 255),
          std::clamp(steps.high, lowest, lowest + 255)};
}

bool IsU8(const std::optional<Quantization>& levels) {
  return !levels || levels->dtype == DType::kU8;
}

}  // namespace

simd::OutputStage StageTo(const Quantization& levels,
                          const std::optional<op::Unary>& clamp,
                          double factor) {
  return {.dtype = DType::kU8,
          .gain = static_cast<float>(factor * StepsPerUnit(levels)),
          .last = StepsWithin(clamp, levels),
          .zero = levels.zero};
}

std::optional<ConvTail> ConvTail::Of(const op::IntegerConv& op) {
  const op::Conv& conv = op.conv;
  if (!IsU8(op.before_residual) || !IsU8(op.residual) || !IsU8(op.output) ||
      (conv.residual ? !Clamp::Expresses(conv.activation) ||
                           !Clamp::Expresses(conv.final_activation)
                     : conv.final_activation || op.before_residual)) {
    return std::nullopt;
  }
  ConvTail tail;
  tail.output_ = op.output;
  simd::OutputStage& stage = tail.stage_;
  if (!op.scaled) stage.dtype = DType::kI32;
  if (!Clamp::Expresses(conv.activation)) tail.activation_ = conv.activation;
  if (!op.scaled || tail.activation_) return tail;

  const auto& last = conv.residual ? conv.final_activation : conv.activation;
  stage = op.output ? StageTo(*op.output, last)
                    : simd::OutputStage{.last = IntervalOf(last, 1)};
  if (!conv.residual) return tail;

  const double steps = op.output ? StepsPerUnit(*op.output) : 1;
  const Quantization residual = op.residual.value_or(Quantization{DType::kF32});
  stage.residual = residual.dtype;
  stage.residual_zero = residual.zero;
  stage.residual_gain = static_cast<float>(residual.scale * steps);
  stage.first = IntervalOf(conv.activation, steps);
  if (op.before_residual) {
    stage.gain = static_cast<float>(StepsPerUnit(*op.before_residual));
    stage.first = StepsWithin(conv.activation, *op.before_residual);
    stage.second_gain = static_cast<float>(op.before_residual->scale * steps);
  }
  return tail;
}

std::optional<ConvTail> ConvTail::Of(const Graph& graph, const Node& node) {
  using enum op::IntegerConv::Operand;
  const op::IntegerConv& op = *node.as<op::IntegerConv>();
  std::optional<ConvTail> tail = Of(op);
  if (!tail || !op.scaled ||
      graph.type(node.inputs[kScales]).dtype == DType::kF32)
    return tail;
  const Tensor* scales = graph.constant(node.inputs[kScales]);
  const Tensor* bias = graph.constant(node.inputs[kBias]);
  if (scales == nullptr) return std::nullopt;
  tail->scales_ = ToVector<float>(*scales);
  const auto fixed =
      bias != nullptr ? FixedPointOf(op, *scales, *bias) : std::nullopt;
  if (!fixed) return tail;
  const int64_t channels = scales->size();
  const int64_t length =
      channels * (channels <= kMaxBundledChannels ? kMaxBundle : 1) +
      kMaxBundle;
  for (const auto* row : {&fixed->bias, &fixed->multipliers, &fixed->shifts}) {
    for (int64_t i = 0; i < length; ++i)
      tail->fixed_.push_back((*row)[i % channels]);
  }
  return tail;
}

simd::OutputColumns ConvTail::Locate(const RunArgs& run,
                                     int64_t channels) const {
  using enum op::IntegerConv::Operand;
  const auto stride = [&](Buffer buffer, DType dtype) {
    return LevelsOf(buffer, channels).stride *
           static_cast<int64_t>(SizeOf(dtype));
  };
  simd::OutputColumns all = {channels};
  all.out = {run.outputs[0].host<std::byte>(),
             stride(run.outputs[0], output_ ? DType::kU8 : DType::kF32)};
  if (!is_scaled()) return all;
  all.scales =
      scales_.empty() ? run.inputs[kScales].host<float>() : scales_.data();
  if (!fixed_.empty()) all.fixed = {fixed_.data(), std::ssize(fixed_) / 3};
  all.bias = run.inputs[kBias].host<float>();
  if (stage_.residual) {
    all.residual = {run.inputs[kResidual].host<std::byte>(),
                    stride(run.inputs[kResidual], *stage_.residual)};
  }
  return all;
}

void ConvTail::Run(const simd::OutputColumns& all, Range rows, Range columns,
                   std::byte* scratch, Sums sums) const {
  const auto bytes = [&](bool is_u8) {
    return columns.begin * (is_u8 ? 1 : 4);
  };
  simd::OutputColumns part = {
      .columns = columns.size(),
      .residual =
          all.residual.from(rows.begin, bytes(stage_.residual == DType::kU8)),
      .out = all.out.from(rows.begin, bytes(output_.has_value()))};
  if (is_scaled()) {
    part.scales = all.scales + columns.begin;
    part.bias = all.bias + columns.begin;
    part.fixed = all.fixed.from(0, columns.begin);
  }
  if (!activation_) return sums(stage_, part);

  const simd::MatrixOf<std::byte> out = part.out;
  const auto row_bytes = static_cast<int64_t>(ScratchBytes(part.columns));
  part.out = {scratch, row_bytes};
  sums(stage_, part);
  auto* const values = reinterpret_cast<float*>(scratch);
  simd::Unary(*activation_, values, values, rows.size() * part.columns);
  if (output_) {
    simd::Quantize(*output_, rows.size(), part.columns, {values, part.columns},
                   {reinterpret_cast<uint8_t*>(out.data), out.stride});
    return;
  }
  for (int64_t row = 0; row < rows.size(); ++row)
    std::copy_n(part.out.row(row), row_bytes, out.row(row));
}

}  // namespace inferry::cpu
