#include "server/repository/signature.h"

#include <algorithm>
#include <utility>

#include "engine/base/status.h"
#include "engine/tensor/data_desc.h"
#include "server/base/text.h"

namespace inferry {
namespace {

const WirePort* Named(const std::vector<WirePort>& ports,
                      const std::string& name) {
  const auto found = std::ranges::find(ports, name, &WirePort::name);
  return found == ports.end() ? nullptr : &*found;
}

bool Fits(const Shape& shape, const Shape& pattern) {
  return std::ranges::equal(shape, pattern, [](int64_t size, int64_t wanted) {
    return wanted == kOpenSize || size == wanted;
  });
}

// `tensor`, which fits `from`, in the shape `to`. Their open sizes pair up.
Tensor Refitted(const Tensor& tensor, const Shape& from, Shape to) {
  auto open = to.begin();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != kOpenSize) continue;
    open = std::find(open, to.end(), kOpenSize);
    *open = tensor.shape()[axis];
  }
  return tensor.Reshaped(std::move(to));
}

Shape WithUnitAxis(Shape shape) {
  shape.push_back(1);
  return shape;
}

Shape ModelView(const WirePort& port, bool has_batch) {
  Shape shape = *port.reshape;
  if (has_batch) shape.insert(shape.begin(), kOpenSize);
  return shape;
}

}  // namespace

const WirePort* Signature::FindInput(const std::string& name) const {
  return Named(inputs, name);
}

const WirePort* Signature::FindOutput(const std::string& name) const {
  return Named(outputs, name);
}

absl::Status Signature::CheckBatchSize(int64_t rows) const {
  if (!limits_batch || (rows >= 1 && rows <= max_batch_size))
    return absl::OkStatus();
  return Invalid("the batch size is ", rows,
                 ", but max_batch_size allows 1 to ", max_batch_size);
}

absl::StatusOr<Tensor> Signature::ToModel(const WirePort& input,
                                          const Tensor& given) const {
  const Shape scalar(max_batch_size > 0 ? 1 : 0, kOpenSize);
  if (input.is_scalar && (Fits(given.shape(), scalar) ||
                          Fits(given.shape(), WithUnitAxis(scalar)))) {
    if (scalar.empty()) return given.Reshaped({});
    RETURN_IF_ERROR(
        Annotate(CheckBatchSize(given.size()), "input " + Quoted(input.name)));
    return given.Reshaped({given.size()});
  }
  if (limits_shapes && !Fits(given.shape(), input.shape)) {
    return Invalid("input ", Quoted(input.name), " has shape ",
                   ToString(given.shape()), ", but the model's config expects ",
                   ToString(input.shape));
  }
  if (given.rank() > 0) {
    RETURN_IF_ERROR(Annotate(CheckBatchSize(given.shape()[0]),
                             "input " + Quoted(input.name)));
  }
  if (!input.reshape) return given;
  return Refitted(given, input.shape, ModelView(input, max_batch_size > 0));
}

absl::StatusOr<Tensor> Signature::FromModel(const WirePort& output,
                                            const Tensor& made) const {
  if (output.is_scalar && made.rank() + 1 == std::ssize(output.shape))
    return made.Reshaped(WithUnitAxis(made.shape()));
  if (!output.reshape) return made;
  const Shape view = ModelView(output, max_batch_size > 0);
  if (!Fits(made.shape(), view)) {
    return Invalid("output ", Quoted(output.name), " came out as ",
                   ToString(made.shape()),
                   ", but the config's reshape expects ", ToString(view));
  }
  return Refitted(made, view, output.shape);
}

}  // namespace inferry
