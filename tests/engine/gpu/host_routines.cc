#include "tests/engine/gpu/host_routines.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "engine/tensor/convert.h"
#include "tests/engine/support/graphs.h"

namespace inferry::test {
namespace {

// A strided operand's elements, from its first to its last.
class Operand {
 public:
  Operand(gpu::Stream& stream, const gpu::Arithmetic& arithmetic,
          gpu::Address address, const Shape& shape, Shape strides = {})
      : stream_(stream),
        address_(address),
        strides_(strides.empty() ? StridesOf(shape) : std::move(strides)) {
    if (address.memory == nullptr) return;
    EXPECT_EQ(address.offset % arithmetic.alignment, 0);
    int64_t count = 1;
    for (size_t i = 0; i < shape.size(); ++i)
      count += (shape[i] - 1) * strides_[i];
    tensor_ = Must(Tensor::Uninitialized(arithmetic.dtype, {count}));
    EXPECT_TRUE(
        stream.Download(address, tensor_.mutable_bytes(), tensor_.byte_size())
            .ok());
    EXPECT_TRUE(stream.Finish().ok());
    values_ = ToVector<double>(tensor_);
  }

  double& operator[](const Shape& place) {
    int64_t offset = 0;
    for (size_t i = 0; i < place.size(); ++i) offset += place[i] * strides_[i];
    return values_.at(offset);
  }

  void Upload() {
    Store<double>(values_, tensor_);
    EXPECT_TRUE(
        stream_.Upload(tensor_.bytes(), address_, tensor_.byte_size()).ok());
    EXPECT_TRUE(stream_.Finish().ok());
  }

 private:
  gpu::Stream& stream_;
  gpu::Address address_;
  Shape strides_;
  Tensor tensor_;
  std::vector<double> values_;
};

// Every place in `shape`, in order.
std::vector<Shape> PlacesIn(const Shape& shape) {
  std::vector<Shape> places(ElementCount(shape), Shape(shape.size()));
  for (size_t i = 0; i < places.size(); ++i) {
    for (size_t axis = shape.size(), rest = i; axis-- > 0;
         rest /= shape[axis]) {
      places[i][axis] = static_cast<int64_t>(rest % shape[axis]);
    }
  }
  return places;
}

double Finish(const gpu::Epilogue& epilogue, double x, Operand& bias,
              Operand& residual, const Shape& place) {
  if (epilogue.bias) x += bias[{place.back()}];
  if (epilogue.residual) x += residual[place];
  switch (epilogue.activation) {
    case gpu::Epilogue::kRelu:
      return std::max(x, 0.0);
    case gpu::Epilogue::kSilu:
      return x / (1 + std::exp(-x));
    case gpu::Epilogue::kGelu:
      return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case gpu::Epilogue::kGeluTanh:
      return x / 2 * (1 + std::tanh(0.7978845608 * (x + 0.044715 * x * x * x)));
    case gpu::Epilogue::kNone:
      break;
  }
  return x;
}

}  // namespace

void RunOnHost(const gpu::ProductSpec& spec, gpu::Stream& stream,
               Addresses at) {
  const auto matrix = [&](int index, const gpu::MatrixLayout& layout,
                          int64_t rows, int64_t columns) {
    EXPECT_GE(layout.pitch, layout.transposed ? rows : columns);
    gpu::Arithmetic arithmetic = spec.arithmetic;
    if (spec.widens && index > 1) arithmetic.dtype = DType::kF32;
    return Operand(stream, arithmetic, at[index], {spec.batch, rows, columns},
                   {layout.batch_stride, layout.transposed ? 1 : layout.pitch,
                    layout.transposed ? layout.pitch : 1});
  };
  EXPECT_FALSE(spec.output.transposed);
  EXPECT_TRUE(spec.batch == 1 || spec.epilogue == gpu::Epilogue{});
  Operand left = matrix(0, spec.left, spec.rows, spec.depth);
  Operand right = matrix(1, spec.right, spec.depth, spec.columns);
  Operand bias(stream, spec.arithmetic, at[2], {spec.columns});
  Operand residual = matrix(3, spec.output, spec.rows, spec.columns);
  Operand out = matrix(4, spec.output, spec.rows, spec.columns);
  for (const Shape& p : PlacesIn({spec.batch, spec.rows, spec.columns})) {
    double sum = 0;
    for (int64_t i = 0; i < spec.depth; ++i)
      sum += left[{p[0], p[1], i}] * right[{p[0], i, p[2]}];
    out[p] = Finish(spec.epilogue, sum, bias, residual, p);
  }
  out.Upload();
}

void RunOnHost(const gpu::ConvolutionSpec& spec, gpu::Stream& stream,
               Addresses at) {
  const int64_t depth = spec.channels / spec.groups;
  const auto shape_of = [&](int64_t first, int64_t WindowAxis::* field,
                            int64_t last) {
    Shape shape = {first};
    for (const WindowAxis& axis : spec.axes) shape.push_back(axis.*field);
    shape.push_back(last);
    return shape;
  };
  const Shape result = shape_of(spec.batch, &WindowAxis::output, spec.filters);
  Operand x(stream, spec.arithmetic, at[0],
            shape_of(spec.batch, &WindowAxis::input, spec.channels));
  Operand filters(stream, spec.arithmetic, at[1],
                  shape_of(spec.filters, &WindowAxis::size, depth));
  Operand bias(stream, spec.arithmetic, at[2], {spec.filters});
  Operand residual(stream, spec.arithmetic, at[3], result);
  Operand out(stream, spec.arithmetic, at[4], result);
  const std::vector<Shape> taps =
      PlacesIn(shape_of(1, &WindowAxis::size, depth));
  for (const Shape& p : PlacesIn(result)) {
    double sum = 0;
    for (Shape tap : taps) {
      tap[0] = p.back();
      Shape source = p;
      source.back() =
          p.back() / (spec.filters / spec.groups) * depth + tap.back();
      bool is_inside = true;
      for (size_t i = 1; i <= spec.axes.size(); ++i) {
        const WindowAxis& axis = spec.axes[i - 1];
        source[i] = p[i] * axis.stride + tap[i] * axis.dilation - axis.before;
        is_inside &= source[i] >= 0 && source[i] < axis.input;
      }
      if (is_inside) sum += x[source] * filters[tap];
    }
    out[p] = Finish(spec.epilogue, sum, bias, residual, p);
  }
  out.Upload();
}

void RunOnHost(const gpu::AttentionSpec& spec, gpu::Stream& stream,
               Addresses at) {
  const auto stack = [&](int index, const gpu::AttentionSpec::Strides& strides,
                         int64_t rows, int64_t columns) {
    return Operand(stream, spec.arithmetic, at[index],
                   {spec.batch, spec.heads, rows, columns},
                   {strides.begin(), strides.end()});
  };
  Operand queries = stack(0, spec.queries, spec.query_count, spec.depth);
  Operand keys = stack(1, spec.keys, spec.key_count, spec.depth);
  Operand values = stack(2, spec.values, spec.key_count, spec.value_depth);
  Operand mask = stack(3, spec.mask.value_or(spec.output), spec.query_count,
                       spec.key_count);
  Operand out = stack(4, spec.output, spec.query_count, spec.value_depth);
  for (const Shape& p :
       PlacesIn({spec.batch, spec.heads, spec.query_count, spec.value_depth})) {
    double sum = 0;
    double total = 0;
    for (int64_t key = 0; key < spec.key_count; ++key) {
      double score = spec.mask ? mask[{p[0], p[1], p[2], key}] : 0;
      EXPECT_TRUE(std::isfinite(score));
      for (int64_t i = 0; i < spec.depth; ++i) {
        score += spec.scale * queries[{p[0], p[1], p[2], i}] *
                 keys[{p[0], p[1], key, i}];
      }
      total += std::exp(score);
      sum += std::exp(score) * values[{p[0], p[1], key, p[3]}];
    }
    out[p] = sum / total;
  }
  out.Upload();
}

}  // namespace inferry::test
