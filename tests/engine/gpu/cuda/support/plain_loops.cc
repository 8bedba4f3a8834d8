#include "tests/engine/gpu/cuda/support/plain_loops.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numbers>
#include <optional>
#include <random>

namespace inferry::gpu::cuda {
namespace {

constexpr float kGap = std::numeric_limits<float>::quiet_NaN();
constexpr int kBias = 2;
constexpr int kResidual = 3;
constexpr int kMask = 3;
constexpr int kOutput = 4;

std::vector<float> Noise(int64_t count, DType dtype, int seed,
                         double deviation = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return Decode(Encode(values, dtype), dtype);
}

// Makes all but the factors.
void AddEpilogue(const Epilogue& epilogue, DType dtype, int64_t channels,
                 int64_t count, Operands& operands) {
  if (epilogue.bias) operands[kBias] = Noise(channels, dtype, kBias);
  if (epilogue.residual) operands[kResidual] = Noise(count, dtype, kResidual);
  operands[kOutput].assign(count, kGap);
}

double Activate(Epilogue::Activation activation, double x) {
  switch (activation) {
    case Epilogue::kRelu:
      return std::max(x, 0.0);
    case Epilogue::kSilu:
      return x / (1 + std::exp(-x));
    case Epilogue::kGelu:
      return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Epilogue::kGeluTanh:
      return x / 2 *
             (1 + std::tanh(std::sqrt(2 / std::numbers::pi) *
                            (x + 0.044715 * x * x * x)));
    default:
      return x;
  }
}

void Store(const Epilogue& epilogue, double sum, int64_t channel, int64_t place,
           Operands& operands) {
  if (epilogue.bias) sum += operands[kBias][channel];
  if (epilogue.residual) sum += operands[kResidual][place];
  operands[kOutput][place] = Activate(epilogue.activation, sum);
}

int64_t PlaceIn(const MatrixLayout& layout, int64_t matrix, int64_t row,
                int64_t column) {
  return matrix * layout.batch_stride + (layout.transposed
                                             ? column * layout.pitch + row
                                             : row * layout.pitch + column);
}

int64_t PlaceIn(const AttentionSpec::Strides& strides, int64_t batch,
                int64_t head, int64_t row, int64_t column) {
  return batch * strides[0] + head * strides[1] + row * strides[2] +
         column * strides[3];
}

int64_t Volume(const ConvolutionSpec& spec, int64_t WindowAxis::* extent) {
  int64_t volume = 1;
  for (const WindowAxis& axis : spec.axes) volume *= axis.*extent;
  return volume;
}

// The pixel that an output pixel reads at a tap, unless that is padding.
std::optional<int64_t> PixelUnder(const ConvolutionSpec& spec, int64_t pixel,
                                  int64_t tap) {
  int64_t source = 0;
  int64_t stride = 1;
  for (size_t i = spec.axes.size(); i-- > 0;) {
    const WindowAxis& axis = spec.axes[i];
    const int64_t at = pixel % axis.output * axis.stride +
                       tap % axis.size * axis.dilation - axis.before;
    if (at < 0 || at >= axis.input) return std::nullopt;
    source += at * stride;
    stride *= axis.input;
    pixel /= axis.output;
    tap /= axis.size;
  }
  return source;
}

void AttendRow(const AttentionSpec& spec, int64_t batch, int64_t head,
               int64_t query, Operands& operands) {
  const auto place = [&](const AttentionSpec::Strides& strides, int64_t row,
                         int64_t column) {
    return PlaceIn(strides, batch, head, row, column);
  };
  std::vector<double> weights(spec.key_count);
  double total = 0;
  for (int64_t key = 0; key < spec.key_count; ++key) {
    double score = 0;
    for (int64_t i = 0; i < spec.depth; ++i) {
      score += double{operands[0][place(spec.queries, query, i)]} *
               operands[1][place(spec.keys, key, i)];
    }
    score *= spec.scale;
    if (spec.mask) score += operands[kMask][place(*spec.mask, query, key)];
    weights[key] = std::exp(score);
    total += weights[key];
  }
  for (int64_t i = 0; i < spec.value_depth; ++i) {
    double sum = 0;
    for (int64_t key = 0; key < spec.key_count; ++key)
      sum += weights[key] * operands[2][place(spec.values, key, i)];
    operands[kOutput][place(spec.output, query, i)] = sum / total;
  }
}

}  // namespace

Operands Solve(const ProductSpec& spec) {
  const DType dtype = spec.arithmetic.dtype;
  const auto count = [&](const MatrixLayout& layout, int64_t rows,
                         int64_t columns) {
    return PlaceIn(layout, spec.batch - 1, rows - 1, columns - 1) + 1;
  };
  Operands operands = {Noise(count(spec.left, spec.rows, spec.depth), dtype, 0),
                       Noise(count(spec.right, spec.depth, spec.columns), dtype,
                             1, 1 / std::sqrt(spec.depth))};
  AddEpilogue(spec.epilogue, dtype, spec.columns,
              count(spec.output, spec.rows, spec.columns), operands);
  for (int64_t matrix = 0; matrix < spec.batch; ++matrix) {
    for (int64_t row = 0; row < spec.rows; ++row) {
      for (int64_t column = 0; column < spec.columns; ++column) {
        double sum = 0;
        for (int64_t i = 0; i < spec.depth; ++i) {
          sum += double{operands[0][PlaceIn(spec.left, matrix, row, i)]} *
                 operands[1][PlaceIn(spec.right, matrix, i, column)];
        }
        Store(spec.epilogue, sum, column,
              PlaceIn(spec.output, matrix, row, column), operands);
      }
    }
  }
  return operands;
}

Operands Solve(const ConvolutionSpec& spec) {
  const DType dtype = spec.arithmetic.dtype;
  const int64_t inputs = Volume(spec, &WindowAxis::input);
  const int64_t outputs = Volume(spec, &WindowAxis::output);
  const int64_t taps = Volume(spec, &WindowAxis::size);
  const int64_t depth = spec.channels / spec.groups;
  Operands operands = {Noise(spec.batch * inputs * spec.channels, dtype, 0),
                       Noise(spec.filters * taps * depth, dtype, 1,
                             1 / std::sqrt(taps * depth))};
  AddEpilogue(spec.epilogue, dtype, spec.filters,
              spec.batch * outputs * spec.filters, operands);
  for (int64_t pixel = 0; pixel < spec.batch * outputs; ++pixel) {
    for (int64_t filter = 0; filter < spec.filters; ++filter) {
      const int64_t group = filter / (spec.filters / spec.groups);
      double sum = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const std::optional<int64_t> source =
            PixelUnder(spec, pixel % outputs, tap);
        if (!source) continue;
        const int64_t first =
            (pixel / outputs * inputs + *source) * spec.channels +
            group * depth;
        for (int64_t i = 0; i < depth; ++i)
          sum += double{operands[0][first + i]} *
                 operands[1][(filter * taps + tap) * depth + i];
      }
      Store(spec.epilogue, sum, filter, pixel * spec.filters + filter,
            operands);
    }
  }
  return operands;
}

Operands Solve(const AttentionSpec& spec) {
  const DType dtype = spec.arithmetic.dtype;
  const auto count = [&](const AttentionSpec::Strides& strides, int64_t rows,
                         int64_t columns) {
    return PlaceIn(strides, spec.batch - 1, spec.heads - 1, rows - 1,
                   columns - 1) +
           1;
  };
  Operands operands = {
      Noise(count(spec.queries, spec.query_count, spec.depth), dtype, 0, 0.5),
      Noise(count(spec.keys, spec.key_count, spec.depth), dtype, 1),
      Noise(count(spec.values, spec.key_count, spec.value_depth), dtype, 2)};
  if (spec.mask) {
    std::vector<float>& mask = operands[kMask];
    mask = Noise(count(*spec.mask, spec.query_count, spec.key_count), dtype,
                 kMask);
    for (size_t i = 0; i < mask.size(); i += 7) mask[i] = -8192;
  }
  operands[kOutput].assign(
      count(spec.output, spec.query_count, spec.value_depth), kGap);
  for (int64_t batch = 0; batch < spec.batch; ++batch) {
    for (int64_t head = 0; head < spec.heads; ++head) {
      for (int64_t query = 0; query < spec.query_count; ++query)
        AttendRow(spec, batch, head, query, operands);
    }
  }
  return operands;
}

std::vector<std::byte> Encode(std::span<const float> values, DType dtype) {
  std::vector<uint16_t> halves;
  for (const float value : values) {
    halves.push_back(dtype == DType::kF16
                         ? std::bit_cast<uint16_t>(static_cast<_Float16>(value))
                         : (std::bit_cast<uint32_t>(value) + 0x8000) >> 16);
  }
  const auto bytes = dtype == DType::kF32 ? std::as_bytes(values)
                                          : std::as_bytes(std::span(halves));
  return {bytes.begin(), bytes.end()};
}

std::vector<float> Decode(std::span<const std::byte> bytes, DType dtype) {
  const size_t size = dtype == DType::kF32 ? 4 : 2;
  std::vector<float> values(bytes.size() / size);
  for (size_t i = 0; i < values.size(); ++i) {
    uint32_t bits = 0;
    std::memcpy(&bits, &bytes[i * size], size);
    values[i] = dtype == DType::kF16
                    ? static_cast<float>(
                          std::bit_cast<_Float16>(static_cast<uint16_t>(bits)))
                    : std::bit_cast<float>(bits << (32 - 8 * size));
  }
  return values;
}

double Distance(std::span<const float> actual,
                std::span<const float> expected) {
  constexpr double kApart = std::numeric_limits<double>::infinity();
  if (actual.size() != expected.size()) return kApart;
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::isnan(actual[i]) != std::isnan(expected[i])) return kApart;
    if (std::isnan(actual[i])) continue;
    error += std::pow(double{actual[i]} - expected[i], 2);
    norm += std::pow(double{expected[i]}, 2);
  }
  return std::sqrt(error / norm);
}

}  // namespace inferry::gpu::cuda
