#include "server/servables/network/picture_source.h"

#include <optional>
#include <string>
#include <utility>

#include "engine/base/status.h"
#include "engine/tensor/batch_axes.h"
#include "server/base/text.h"
#include "server/scheduling/batch.h"

namespace inferry {
namespace {

constexpr int64_t kChannels = 3;

// The caller's tensors, at the places of the inputs that no picture fills.
using OtherInputs = std::vector<std::optional<Tensor>>;

std::string PictureName(int64_t row) {
  return absl::StrCat("images[", row, "]");
}

struct MeasuredPicture {
  std::string bytes;
  Geometry geometry;
  size_t decoding_bytes = 0;
  std::optional<Crop> crop;  // In place of `bytes`.
};

absl::StatusOr<MeasuredPicture> Measure(const VisionModel& vision,
                                        std::string bytes,
                                        const MemoryBudget& budget) {
  ASSIGN_OR_RETURN(const Geometry geometry, vision.Measure(bytes));
  const size_t needed = vision.BytesToFill(geometry);
  if (needed + bytes.size() >= budget.size()) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "decoding it needs ", needed, " bytes of memory, but the server's ",
        "--memory-budget is ", budget.size()));
  }
  return MeasuredPicture{std::move(bytes), geometry, needed};
}

class PictureRows : public RowSource {
 public:
  PictureRows(const NetworkCall& call, std::vector<MeasuredPicture> pictures,
              OtherInputs others)
      : model_(call.model),
        metrics_(call.metrics),
        batchable_(call.model.batches_pictures()),
        pictures_(std::move(pictures)),
        others_(std::move(others)),
        budget_(call.ticket.memory.budget()) {}

  std::vector<RowGroup> Groups() const override {
    std::vector<RowGroup> groups;
    for (size_t row = 0; row < pictures_.size(); ++row) {
      const Size size = pictures_[row].geometry.input;
      if (row > 0 && size == pictures_[row - 1].geometry.input) {
        ++groups.back().rows;
      } else {
        groups.push_back(GroupOfOne(size));
      }
    }
    return groups;
  }

  size_t ByteSize() const override {
    size_t bytes = 0;
    for (const MeasuredPicture& picture : pictures_)
      bytes += picture.bytes.size();
    for (const auto& other : others_) bytes += other ? other->byte_size() : 0;
    return bytes;
  }

  std::optional<std::vector<Tensor>> Borrow(RowRange /*rows*/) const override {
    return std::nullopt;
  }

  absl::StatusOr<std::vector<Tensor>> Allocate(int64_t row,
                                               int64_t count) const override {
    ASSIGN_OR_RETURN(
        std::vector<Tensor> batch,
        model_.vision().AllocateInputs(pictures_[row].geometry.input, count,
                                       model_.takes_records()));
    for (size_t i = 0; i < others_.size(); ++i) {
      if (!others_[i]) continue;
      ASSIGN_OR_RETURN(batch[i], batchable_
                                     ? AllocateRowsAlong(0, *others_[i], count)
                                     : *others_[i]);
    }
    return batch;
  }

  absl::Status Fill(int64_t row, int64_t at,
                    std::span<Tensor> batch) const override {
    for (size_t i = 0; i < others_.size(); ++i) {
      if (others_[i] && batchable_)
        CopyRowsAlong(0, *others_[i], row, 1, batch[i], at);
    }
    const MeasuredPicture& picture = pictures_[row];
    if (picture.crop)
      return model_.vision().FillRow(*picture.crop, picture.geometry, at,
                                     batch);
    const auto fill = [&](absl::string_view bytes) {
      return model_.vision().FillRow(bytes, picture.geometry, at, batch);
    };
    const absl::Status status = budget_.Lend(picture.decoding_bytes, [&] {
      const Clock::time_point start = Clock::now();
      absl::Status filled = fill(picture.bytes);
      metrics_.ObserveDecodeTime(Clock::now() - start);
      return filled;
    });
    // No picture at all leaves zeros, with which the batch can run.
    if (absl::IsResourceExhausted(status)) fill({}).IgnoreError();
    return Annotate(status, PictureName(row));
  }

 private:
  RowGroup GroupOfOne(Size size) const {
    const int64_t values = kChannels * size.area();
    if (!batchable_) {
      return {.key = BatchKey::Alone(RowKind::kPictures, values),
              .rows_per_batch = model_.fixed_batch_size()};
    }
    BatchKey key = {.units = values,
                    .kind = RowKind::kPictures,
                    .sizes = {size.width, size.height}};
    for (const auto& other : others_) {
      if (other) key.AddRowOf(*other);
    }
    return {.key = std::move(key),
            .rows_per_batch = RowsPerBatch(values * sizeof(float))};
  }

  const LoadedNetwork& model_;
  const ModelMetrics& metrics_;
  const bool batchable_;
  const std::vector<MeasuredPicture> pictures_;
  const OtherInputs others_;
  MemoryBudget& budget_;
};

absl::Status CheckRowsOfOthers(const NetworkCall& call, const Inputs& inputs) {
  for (size_t i = 0; i < inputs.tensors.size(); ++i) {
    const std::optional<Tensor>& other = inputs.tensors[i];
    if (other && (other->rank() == 0 ||
                  other->shape().front() != inputs.pictures.size())) {
      return Invalid("input ", Quoted(call.signature.model_inputs[i].name),
                     " is ", TypeString(*other),
                     ", but needs a row for each of ", inputs.pictures.size(),
                     " pictures");
    }
  }
  return absl::OkStatus();
}

RowLayout::Share ShareOf(const LoadedNetwork& model, const RowSource& source) {
  if (model.batches_pictures()) return RowLayout::Share::kRows;
  const std::vector<RowGroup> groups = source.Groups();
  const bool one_full_run =
      groups.size() == 1 && groups.front().rows == model.fixed_batch_size();
  return one_full_run ? RowLayout::Share::kWhole : RowLayout::Share::kFixedRows;
}

}  // namespace

absl::StatusOr<Rows> RowsOfPictures(const NetworkCall& call, Inputs& inputs) {
  if (call.model.batches_pictures())
    RETURN_IF_ERROR(CheckRowsOfOthers(call, inputs));
  const int64_t most_pixels = call.signature.picture_limits.pixels;
  Rows rows;
  std::vector<MeasuredPicture> measured;
  int64_t pixels = 0;
  for (std::string& bytes : inputs.pictures) {
    ASSIGN_OR_RETURN(MeasuredPicture picture,
                     Annotate(Measure(call.model.vision(), std::move(bytes),
                                      call.ticket.memory.budget()),
                              PictureName(std::ssize(measured))));
    pixels += picture.geometry.picture.area();
    if (pixels > most_pixels) {
      return Invalid("the pictures of a request may have ", most_pixels,
                     " pixels in all");
    }
    rows.layout.geometries.push_back(picture.geometry);
    measured.push_back(std::move(picture));
  }
  for (Crop& crop : inputs.crops) {
    ASSIGN_OR_RETURN(const Geometry geometry,
                     call.model.vision().Measure(crop));
    rows.layout.geometries.push_back(geometry);
    measured.push_back({.geometry = geometry, .crop = std::move(crop)});
  }
  rows.source = std::make_unique<PictureRows>(call, std::move(measured),
                                              std::move(inputs.tensors));
  rows.layout.share = ShareOf(call.model, *rows.source);
  return rows;
}

}  // namespace inferry
