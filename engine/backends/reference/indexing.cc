#include "engine/backends/index.h"
#include "engine/backends/reference/arithmetic.h"
#include "engine/backends/reference/operations.h"
#include "engine/backends/reference/walk.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"

namespace inferry::reference {
namespace {

// The places in the data that a list of indices addresses, in order.
struct Places {
  Shape offsets;
  int64_t length = 1;  // Elements at each.
};

absl::StatusOr<Places> ElementPlaces(const Shape& data, const Tensor& indices,
                                     int axis) {
  Shape strides = StridesOf(data);
  const int64_t stride = std::exchange(strides[axis], 0);
  Walk walk(indices.shape(), strides);
  Places places;
  for (const int64_t index : indices.values<int64_t>()) {
    ASSIGN_OR_RETURN(const int64_t at, ResolveIndex(index, data[axis]));
    places.offsets.push_back(walk.Next() + at * stride);
  }
  return places;
}

absl::StatusOr<Places> CoordinatePlaces(const Shape& data,
                                        const Tensor& indices, int batch_axes) {
  const Shape& shape = indices.shape();
  const int64_t depth = shape.back();
  const int64_t per_batch = Product(shape, batch_axes, shape.size() - 1);
  const int64_t* coordinate = indices.values<int64_t>().data();
  Places places = {{}, Product(data, batch_axes + depth, data.size())};
  for (int64_t i = 0, count = Product(shape, 0, shape.size() - 1); i < count;
       ++i) {
    int64_t place = i / per_batch;
    for (int64_t axis = batch_axes; axis < batch_axes + depth; ++axis) {
      ASSIGN_OR_RETURN(const int64_t at,
                       ResolveIndex(*coordinate++, data[axis]));
      place = place * data[axis] + at;
    }
    places.offsets.push_back(place * places.length);
  }
  return places;
}

absl::Status GatherFrom(const absl::StatusOr<Places>& places, In in, Out out) {
  RETURN_IF_ERROR(places.status());
  const Copier copy(in[0], out[0]);
  for (int64_t i = 0; i < std::ssize(places->offsets); ++i)
    copy(places->offsets[i], i * places->length, places->length);
  return absl::OkStatus();
}

absl::Status CombineAt(const Places& places, ReduceKind kind, In in, Out out) {
  return WithWideType(in[0].dtype(), [&]<typename T>(T) {
    std::vector<T> values = ToVector<T>(in[0]);
    const std::vector<T> updates = ToVector<T>(in[2]);
    const T* update = updates.data();
    for (const int64_t offset : places.offsets) {
      for (int64_t i = offset; i < offset + places.length; ++i)
        values[i] = Combine(kind, values[i], *update++);
    }
    Store<T>(values, out[0]);
    return absl::OkStatus();
  });
}

absl::Status ScatterTo(const absl::StatusOr<Places>& places,
                       std::optional<ReduceKind> combine, In in, Out out) {
  RETURN_IF_ERROR(places.status());
  if (combine) return CombineAt(*places, *combine, in, out);
  Copier(in[0], out[0])(0, 0, out[0].size());
  const Copier update(in[2], out[0]);
  for (int64_t i = 0; i < std::ssize(places->offsets); ++i)
    update(i * places->length, places->offsets[i], places->length);
  return absl::OkStatus();
}

}  // namespace

absl::Status Run(const op::Gather& op, In in, Out out) {
  const Shape& data = in[0].shape();
  Places places = {{}, Product(data, op.axis + 1, data.size())};
  for (int64_t row = 0, rows = Product(data, 0, op.axis); row < rows; ++row) {
    for (const int64_t index : in[1].values<int64_t>()) {
      ASSIGN_OR_RETURN(const int64_t at, ResolveIndex(index, data[op.axis]));
      places.offsets.push_back((row * data[op.axis] + at) * places.length);
    }
  }
  return GatherFrom(std::move(places), in, out);
}

absl::Status Run(const op::GatherElements& op, In in, Out out) {
  return GatherFrom(ElementPlaces(in[0].shape(), in[1], op.axis), in, out);
}

absl::Status Run(const op::ScatterElements& op, In in, Out out) {
  return ScatterTo(ElementPlaces(in[0].shape(), in[1], op.axis), op.combine, in,
                   out);
}

absl::Status Run(const op::GatherNd& op, In in, Out out) {
  return GatherFrom(CoordinatePlaces(in[0].shape(), in[1], op.batch_axes), in,
                    out);
}

absl::Status Run(const op::ScatterNd& op, In in, Out out) {
  return ScatterTo(CoordinatePlaces(in[0].shape(), in[1], 0), op.combine, in,
                   out);
}

}  // namespace inferry::reference
