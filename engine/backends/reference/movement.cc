#include <algorithm>
#include <array>

#include "engine/backends/reference/operations.h"
#include "engine/backends/reference/values.h"
#include "engine/backends/reference/walk.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"

namespace inferry::reference {
namespace {

absl::Status CopyFrom(Walk source, const Tensor& from, Tensor& to) {
  const Copier copy(from, to);
  return Pacer().ForEach(to.size(), kElementWork,
                         [&](int64_t i) { copy(source.Next(), i); });
}

// In bands, which stay in the cache. Most of a model's weights pass through
// here.
absl::Status TransposeMatrix(const Tensor& from, Tensor& to) {
  constexpr int64_t kBand = 16;
  const int64_t rows = from.shape()[0];
  const int64_t columns = from.shape()[1];
  const auto* const x =
      reinterpret_cast<const std::array<std::byte, 4>*>(from.bytes());
  auto* const y =
      reinterpret_cast<std::array<std::byte, 4>*>(to.mutable_bytes());
  Pacer pacer;
  for (int64_t band = 0; band < rows; band += kBand) {
    const int64_t end = std::min(band + kBand, rows);
    RETURN_IF_ERROR(pacer.ForRanges(
        columns, kBand * kElementWork, [&](int64_t first, int64_t last) {
          for (int64_t column = first; column < last; ++column) {
            for (int64_t row = band; row < end; ++row)
              y[column * rows + row] = x[row * columns + column];
          }
        }));
  }
  return absl::OkStatus();
}

int64_t Modulo(int64_t a, int64_t period) {
  return (a % period + period) % period;
}

// Where `index` reads on an axis of `size`; -1 for the fill value.
int64_t PaddedSource(PadMode mode, int64_t index, int64_t size) {
  if (index >= 0 && index < size) return index;
  switch (mode) {
    case PadMode::kEdge:
      return std::clamp<int64_t>(index, 0, size - 1);
    case PadMode::kWrap:
      return Modulo(index, size);
    case PadMode::kReflect: {
      const int64_t period = std::max<int64_t>(2 * size - 2, 1);
      const int64_t phase = Modulo(index, period);
      return phase < size ? phase : period - phase;
    }
    case PadMode::kConstant:
      break;
  }
  return -1;
}

}  // namespace

absl::Status Run(const op::Reshape& /*op*/, In in, Out out) {
  return CopyAll(in[0], out[0]);
}

absl::Status Run(const op::Transpose& op, In in, Out out) {
  if (op.order == Axes{1, 0} && SizeOf(in[0].dtype()) == 4)
    return TransposeMatrix(in[0], out[0]);
  const Shape strides = StridesOf(in[0].shape());
  Shape ordered;
  for (const int axis : op.order) ordered.push_back(strides[axis]);
  return CopyFrom({out[0].shape(), ordered}, in[0], out[0]);
}

absl::Status Run(const op::Slice& op, In in, Out out) {
  Shape strides = StridesOf(in[0].shape());
  int64_t start = 0;
  for (size_t i = 0; i < strides.size(); ++i) {
    start += op.starts[i].value() * strides[i];
    strides[i] *= op.steps[i];
  }
  return CopyFrom({out[0].shape(), strides, start}, in[0], out[0]);
}

absl::Status Run(const op::Concat& op, In in, Out out) {
  const int64_t rows = Product(out[0].shape(), 0, op.axis);
  const int64_t row_length = out[0].size() / rows;
  int64_t column = 0;
  Pacer pacer;
  for (const Tensor& part : in) {
    const int64_t length = part.size() / rows;
    const Copier copy(part, out[0]);
    for (int64_t row = 0; row < rows; ++row)
      RETURN_IF_ERROR(
          copy.Paced(row * length, row * row_length + column, length, pacer));
    column += length;
  }
  return absl::OkStatus();
}

absl::Status Run(const op::Broadcast& /*op*/, In in, Out out) {
  return CopyFrom(Walk::Broadcasting(in[0].shape(), out[0].shape()), in[0],
                  out[0]);
}

absl::Status Run(const op::Pad& op, In in, Out out) {
  const Shape strides = StridesOf(in[0].shape());
  const Copier copy(in[0], out[0]);
  const Copier fill(in[1], out[0]);
  Walk walk(out[0].shape());
  return Pacer().ForEach(out[0].size(), kElementWork, [&](int64_t i) {
    int64_t offset = 0;
    for (int axis = 0; axis < in[0].rank() && offset >= 0; ++axis) {
      // Cropping comes first, so that what is cut off is not reflected.
      const int64_t before = op.before[axis].value();
      const int64_t cut = std::max<int64_t>(-before, 0);
      const int64_t kept = in[0].shape()[axis] - cut +
                           std::min<int64_t>(op.after[axis].value(), 0);
      const int64_t source =
          PaddedSource(op.mode, walk.position()[axis] - before - cut, kept);
      offset = source < 0 ? -1 : offset + (source + cut) * strides[axis];
    }
    if (offset < 0) {
      fill(0, i);
    } else {
      copy(offset, i);
    }
    walk.Next();
  });
}

absl::Status Run(const op::Iota& /*op*/, In /*in*/, Out out) {
  const std::span<int64_t> values = out[0].mutable_values<int64_t>();
  return Pacer().ForEach(std::ssize(values), kMoveWork,
                         [&](int64_t i) { values[i] = i; });
}

absl::Status Run(const op::SizeValues& op, In /*in*/, Out out) {
  Shape values;
  for (const Dim& size : op.values) values.push_back(size.value());
  Store<int64_t>(values, out[0]);
  return absl::OkStatus();
}

}  // namespace inferry::reference
