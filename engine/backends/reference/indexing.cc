#include "engine/backends/index.h"
#include "engine/backends/reference/arithmetic.h"
#include "engine/backends/reference/operations.h"
#include "engine/backends/reference/values.h"
#include "engine/backends/reference/walk.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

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
  places.offsets.reserve(indices.size());
  Pacer pacer;
  for (const int64_t index : indices.values<int64_t>()) {
    RETURN_IF_ERROR(pacer.Spend(kElementWork));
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
  const int64_t count = Product(shape, 0, shape.size() - 1);
  places.offsets.reserve(count);
  Pacer pacer;
  for (int64_t i = 0; i < count; ++i) {
    RETURN_IF_ERROR(pacer.Spend(kElementWork + depth));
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
  return Pacer().ForEach(std::ssize(places->offsets),
                         kElementWork + places->length, [&](int64_t i) {
                           copy(places->offsets[i], i * places->length,
                                places->length);
                         });
}

absl::Status CombineAt(const Places& places, ReduceKind kind, In in, Out out) {
  return WithWideType(in[0].dtype(), [&]<typename T>(T) -> absl::Status {
    ASSIGN_OR_RETURN(std::vector<T> values, Load<T>(in[0]));
    ASSIGN_OR_RETURN(const std::vector<T> updates, Load<T>(in[2]));
    const T* update = updates.data();
    Pacer pacer;
    for (const int64_t offset : places.offsets) {
      RETURN_IF_ERROR(pacer.ForEach(places.length, kMoveWork, [&](int64_t i) {
        values[offset + i] = Combine(kind, values[offset + i], *update++);
      }));
    }
    return Save(values, out[0]);
  });
}

absl::Status ScatterTo(const absl::StatusOr<Places>& places,
                       std::optional<ReduceKind> combine, In in, Out out) {
  RETURN_IF_ERROR(places.status());
  if (combine) return CombineAt(*places, *combine, in, out);
  RETURN_IF_ERROR(CopyAll(in[0], out[0]));
  const Copier update(in[2], out[0]);
  return Pacer().ForEach(std::ssize(places->offsets),
                         kElementWork + places->length, [&](int64_t i) {
                           update(i * places->length, places->offsets[i],
                                  places->length);
                         });
}

}  // namespace

absl::Status Run(const op::Gather& op, In in, Out out) {
  const Shape& data = in[0].shape();
  Places places = {{}, Product(data, op.axis + 1, data.size())};
  const int64_t rows = Product(data, 0, op.axis);
  places.offsets.reserve(rows * in[1].size());
  Pacer pacer;
  for (int64_t row = 0; row < rows; ++row) {
    for (const int64_t index : in[1].values<int64_t>()) {
      RETURN_IF_ERROR(pacer.Spend(kElementWork));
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
