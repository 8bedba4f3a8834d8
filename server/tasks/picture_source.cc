#include "server/tasks/picture_source.h"

#include <optional>
#include <string>
#include <utility>

#include "engine/base/status.h"
#include "server/base/text.h"
#include "server/batching/batch.h"
#include "server/batching/tensor_source.h"
#include "server/tasks/named_inputs.h"

namespace inferry {
namespace {

constexpr size_t kBytesPerInputPixel = 3 * sizeof(float);

// The caller's tensors, at the places of the inputs that no picture fills.
using OtherInputs = std::vector<std::optional<Tensor>>;

std::string PictureName(int64_t row) {
  return absl::StrCat("images[", row, "]");
}

class PictureRows : public RowSource {
 public:
  PictureRows(const ServedModel& model, std::vector<std::string> images,
              std::vector<Geometry> geometries, OtherInputs others)
      : model_(model),
        batchable_(model.batches_pictures()),
        images_(std::move(images)),
        geometries_(std::move(geometries)),
        others_(std::move(others)) {}

  std::vector<RowGroup> Groups() const override {
    std::vector<RowGroup> groups;
    for (size_t row = 0; row < geometries_.size(); ++row) {
      const Size size = geometries_[row].input;
      if (row > 0 && size == geometries_[row - 1].input) {
        ++groups.back().rows;
      } else {
        groups.push_back(GroupOfOne(size));
      }
    }
    return groups;
  }

  size_t ByteSize() const override {
    size_t bytes = 0;
    for (const std::string& image : images_) bytes += image.size();
    for (const auto& other : others_) bytes += other ? other->byte_size() : 0;
    return bytes;
  }

  std::optional<std::vector<Tensor>> Borrow(RowRange /*rows*/) const override {
    return std::nullopt;
  }

  absl::StatusOr<std::vector<Tensor>> Allocate(int64_t row,
                                               int64_t count) const override {
    ASSIGN_OR_RETURN(std::vector<Tensor> batch,
                     model_.vision().AllocateInputs(
                         geometries_[row].input, count, model_.takes_levels()));
    for (size_t i = 0; i < others_.size(); ++i) {
      if (!others_[i]) continue;
      ASSIGN_OR_RETURN(batch[i], batchable_
                                     ? AllocateRowsLike(*others_[i], count)
                                     : *others_[i]);
    }
    return batch;
  }

  absl::Status Fill(int64_t row, int64_t at,
                    std::span<Tensor> batch) const override {
    for (size_t i = 0; i < others_.size(); ++i) {
      if (others_[i] && batchable_) CopyRow(*others_[i], row, batch[i], at);
    }
    const Clock::time_point start = Clock::now();
    const absl::Status status =
        model_.vision().FillRow(images_[row], geometries_[row], at, batch);
    model_.metrics().ObserveDecodeTime(Clock::now() - start);
    return Annotate(status, PictureName(row));
  }

 private:
  RowGroup GroupOfOne(Size size) const {
    if (!batchable_) return {.rows_per_batch = model_.fixed_batch_size()};
    std::string key = absl::StrCat("picture ", size.width, "x", size.height);
    for (const auto& other : others_) key += other ? RowKey(*other) : "";
    return {.key = std::move(key),
            .rows_per_batch = RowsPerBatch(size.area() * kBytesPerInputPixel)};
  }

  const ServedModel& model_;
  const bool batchable_;
  const std::vector<std::string> images_;
  const std::vector<Geometry> geometries_;
  const OtherInputs others_;
};

absl::StatusOr<OtherInputs> TakeOtherInputs(const ServedModel& model,
                                            Request& request) {
  const auto not_filled = [&](int i) { return !model.vision().Fills(i); };
  ASSIGN_OR_RETURN(OtherInputs others,
                   Annotate(PlaceInputs(model.inputs(), not_filled,
                                        std::move(request.inputs)),
                            "beside `images`"));
  if (!model.batches_pictures()) return others;
  for (size_t i = 0; i < others.size(); ++i) {
    if (others[i] && (others[i]->rank() == 0 ||
                      others[i]->shape().front() != request.images.size())) {
      return Invalid("input ", Quoted(model.inputs()[i].name), " is ",
                     TypeString(*others[i]), ", but needs a row for each of ",
                     request.images.size(), " pictures");
    }
  }
  return others;
}

}  // namespace

absl::Status CheckPictureCount(size_t count) {
  if (count <= kMaxPicturesPerRequest) return absl::OkStatus();
  return Invalid("a request may hold ", kMaxPicturesPerRequest,
                 " pictures, not ", count);
}

absl::StatusOr<Pictures> TakePictures(const ServedModel& model,
                                      Request& request) {
  RETURN_IF_ERROR(model.vision().CanTakePictures());
  if (request.images.empty()) {
    return Invalid("`images` is empty; send JPEG, PNG or WebP files");
  }
  RETURN_IF_ERROR(CheckPictureCount(request.images.size()));
  ASSIGN_OR_RETURN(OtherInputs others, TakeOtherInputs(model, request));
  Pictures pictures;
  for (int64_t row = 0; row < std::ssize(request.images); ++row) {
    ASSIGN_OR_RETURN(pictures.geometries.emplace_back(),
                     Annotate(model.vision().Measure(request.images[row]),
                              PictureName(row)));
  }
  pictures.source = std::make_unique<PictureRows>(
      model, std::move(request.images), pictures.geometries, std::move(others));
  return pictures;
}

}  // namespace inferry
