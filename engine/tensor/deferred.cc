#include "engine/tensor/deferred.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "engine/base/checkpoint.h"
#include "engine/base/status.h"
#include "engine/tensor/batch_axes.h"

namespace inferry {
namespace {

// Bounds the depth of a tensor's recipe, and what each use of it costs.
constexpr size_t kMostWorkPerByte = 32;

// The same elements as `part` of `view`, in a tensor of `shape`.
std::optional<TensorPart> PartUnder(const Shape& view, TensorPart part,
                                    const Shape& shape) {
  if (part.count == view[part.axis]) return TensorPart{0, 0, shape[0]};
  const int64_t outer = Product(view, 0, part.axis);
  const int64_t inner = Product(view, part.axis + 1, view.size());
  for (int axis = static_cast<int>(shape.size()); axis-- > 0;) {
    if (Product(shape, 0, axis) != outer) continue;
    const int64_t unit = Product(shape, axis + 1, shape.size());
    if (part.begin * inner % unit != 0 || part.count * inner % unit != 0) break;
    return TensorPart{axis, part.begin * inner / unit,
                      part.count * inner / unit};
  }
  return std::nullopt;
}

}  // namespace

absl::Status DeferredSet::SettleAll() {
  std::unique_lock lock(mutex_);
  const std::vector members = std::exchange(members_, {});
  lock.unlock();
  // A tensor that settles lets go of the older ones that it was made from.
  for (const auto& member : std::views::reverse(members)) {
    if (const std::shared_ptr data = member.lock())
      RETURN_IF_ERROR(data->Settle().status());
  }
  return absl::OkStatus();
}

Tensor DeferredData::Make(DType dtype, Shape shape, const Digest& digest,
                          std::shared_ptr<DeferredSet> set, MakePart make) {
  std::shared_ptr<DeferredData> data(new DeferredData);
  data->dtype_ = dtype;
  data->shape_ = std::move(shape);
  data->digest_ = digest;
  data->work_ = ElementCount(data->shape_) * SizeOf(dtype);
  data->make_ = std::make_shared<const MakePart>(std::move(make));
  {
    const std::scoped_lock lock(set->mutex_);
    set->members_.push_back(data);
  }
  data->set_ = std::move(set);
  return Tensor(std::move(data));
}

std::optional<Tensor> DeferredData::Derive(DType dtype, Shape shape,
                                           const Digest& operation,
                                           std::span<const Tensor> operands,
                                           MakePart make) {
  const size_t bytes = ElementCount(shape) * SizeOf(dtype);
  size_t work = bytes;
  std::shared_ptr<DeferredSet> set;
  for (const Tensor& operand : operands) {
    const DeferredData* const data = operand.deferred();
    work += data != nullptr ? data->work_ : operand.byte_size();
    if (data != nullptr) set = data->set_;
  }
  if (set == nullptr || bytes < kLeastDeferredBytes ||
      work > kMostWorkPerByte * bytes)
    return std::nullopt;
  Hasher hasher;
  hasher.Add(operation);
  for (const Tensor& operand : operands) hasher.Add(DigestOf(operand));
  Tensor result = Make(dtype, std::move(shape), hasher.Finish(), std::move(set),
                       std::move(make));
  result.deferred()->work_ = work;
  return result;
}

absl::StatusOr<Tensor> DeferredData::Read(TensorPart part) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr make = make_;
  lock.unlock();
  return make != nullptr
             ? (*make)(part)
             : RowsAlong(part.axis, settled_, part.begin, part.count);
}

absl::StatusOr<const Tensor*> DeferredData::Settle() {
  const std::scoped_lock lock(mutex_);
  if (make_ != nullptr) {
    ASSIGN_OR_RETURN(settled_, (*make_)({0, 0, shape_[0]}));
    make_ = nullptr;
  }
  return &settled_;
}

Digest DigestOf(const Tensor& tensor) {
  const DeferredData* const data = tensor.deferred();
  return Hasher()
      .Add(tensor.dtype())
      .AddList(tensor.shape())
      .Add(data != nullptr ? data->digest()
                           : Digest::Of({tensor.bytes(), tensor.byte_size()}))
      .Finish();
}

absl::StatusOr<Tensor> ReadPart(const Tensor& tensor, TensorPart part) {
  DeferredData* const data = tensor.deferred();
  if (data == nullptr)
    return RowsAlong(part.axis, tensor, part.begin, part.count);
  if (const auto under = PartUnder(tensor.shape(), part, data->shape())) {
    ASSIGN_OR_RETURN(const Tensor read, data->Read(*under));
    Shape shape = tensor.shape();
    shape[part.axis] = part.count;
    return read.Reshaped(std::move(shape));
  }
  ASSIGN_OR_RETURN(const Tensor* const whole, data->Settle());
  return ReadPart(whole->Reshaped(tensor.shape()), part);
}

absl::StatusOr<Tensor> ReadWhole(const Tensor& tensor) {
  if (tensor.deferred() == nullptr) return tensor;
  return ReadPart(tensor, {0, 0, tensor.shape()[0]});
}

// Small parts reuse the heap's pages, but a large matrix that is stored the
// other way round would take too many reads.
size_t PartBytesOf(const Tensor& tensor) {
  return std::clamp(tensor.byte_size() / 16, size_t{3} << 20, size_t{16} << 20);
}

absl::Status ForEachPart(const Tensor& tensor, int64_t unit,
                         absl::FunctionRef<absl::Status(const Tensor&)> use) {
  if (tensor.deferred() == nullptr) return use(tensor);
  const int64_t rows = tensor.shape()[0];
  const auto fit =
      static_cast<int64_t>(PartBytesOf(tensor) / (tensor.byte_size() / rows));
  const int64_t each =
      fit >= rows ? rows : std::max<int64_t>(fit / unit, 1) * unit;
  for (int64_t begin = 0; begin < rows; begin += each) {
    RETURN_IF_ERROR(Checkpoint());
    ASSIGN_OR_RETURN(
        const Tensor part,
        ReadPart(tensor, {0, begin, std::min(each, rows - begin)}));
    RETURN_IF_ERROR(use(part));
  }
  return absl::OkStatus();
}

}  // namespace inferry
