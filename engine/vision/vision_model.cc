// What a model can do, and the way from pictures to its inputs.

#include "engine/vision/vision_model.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/base/status.h"
#include "engine/model/warnings.h"
#include "engine/tensor/shape_pattern.h"
#include "engine/vision/orientation.h"
#include "engine/vision/preprocess.h"
#include "engine/vision/record_writer.h"
#include "engine/vision/refusal.h"

namespace inferry {
namespace {

constexpr Size kExampleSize = {640, 480};
constexpr uint8_t kMidGray = 128;

Picture GrayPicture(Size size) {
  return {size, 3, std::vector<uint8_t>(size.area() * 3, kMidGray)};
}

absl::Status ReadRows(const Picture& rgb, PixelRowSink sink) {
  for (int y = 0; y < rgb.size.height; ++y) RETURN_IF_ERROR(sink(rgb.row(y)));
  return absl::OkStatus();
}

// Each channel rises at its own rate, and starts again: slopes and edges.
void DrawRamps(Picture& rgb) {
  for (int y = 0; y < rgb.size.height; ++y) {
    uint8_t* out = rgb.row(y);
    for (int x = 0; x < rgb.size.width; ++x) {
      for (const int value : {200 + 3 * x, 90 + 5 * y, 30 + 2 * (x + y)})
        *out++ = static_cast<uint8_t>(value);
    }
  }
}

Shape ImageShape(const ImageSpec& spec, Size size, int64_t rows) {
  const ImageAxes axes = AxesOf(spec.layout);
  Shape shape(axes.rank, rows);
  shape[axes.channel] = spec.channel_count();
  shape[axes.height] = size.height;
  shape[axes.width] = size.width;
  return shape;
}

// Whether an input's first size of 1 counts pictures. Beside a batch that is
// fixed above 1 it does not: such an input is one value for all of them.
bool HasRowForEachPicture(const Model& model, const AuxiliaryInput& input) {
  if (input.shape.empty() || input.shape[0] != 1) return false;
  return model.inputs[input.input].shape[0] == kOpenSize ||
         model.inputs[model.image->input].shape[0] <= 1;
}

Shape AuxiliaryShape(const Model& model, const AuxiliaryInput& input, Size size,
                     int64_t rows) {
  Shape shape = input.shape;
  if (input.kind == AuxiliaryInput::Kind::kPixelMask) {
    if (shape[1] == kOpenSize) shape[1] = size.height;
    if (shape[2] == kOpenSize) shape[2] = size.width;
  }
  if (HasRowForEachPicture(model, input)) shape[0] = rows;
  return shape;
}

void FillAuxiliaryRow(const Model& model, const Geometry& geometry, int64_t row,
                      std::span<Tensor> inputs) {
  for (const AuxiliaryInput& input : model.auxiliary_inputs) {
    if (input.kind == AuxiliaryInput::Kind::kConstant ||
        input.kind == AuxiliaryInput::Kind::kDefault)
      continue;
    const Tensor& all = inputs[input.input];
    Tensor part = all.rank() > 1 ? all.Rows(row, 1) : all;
    if (input.kind == AuxiliaryInput::Kind::kPixelMask) {
      WritePixelMask(geometry, part);
    } else {
      WritePictureSize(geometry, part);
    }
  }
}

// Whether `tensor` has the input's type and, the batch size aside, its sizes.
bool FitsImageInput(const Tensor& tensor, const DataDesc& desc,
                    bool has_batch_axis) {
  Shape pattern = desc.shape;
  if (has_batch_axis) pattern.front() = kOpenSize;
  return tensor.dtype() == desc.dtype && Fits(tensor.shape(), pattern) &&
         tensor.size() > 0;
}

}  // namespace

VisionModel::VisionModel(const Model& model, int64_t max_pixels)
    : model_(model), max_pixels_(max_pixels) {
  model_.graph.reset();
}

bool VisionModel::Fills(int input) const {
  return model_.image &&
         (input == model_.image->input || model_.IsAuxiliary(input));
}

absl::Status VisionModel::CanTakePictures() const {
  return model_.image && model_.image->refusal.empty()
             ? absl::OkStatus()
             : RefuseTask(VisionTask::kTakePictures, model_);
}

absl::Status VisionModel::CanDetect() const {
  if (!model_.image || !model_.detector)
    return RefuseTask(VisionTask::kDetect, model_);
  RETURN_IF_ERROR(detector_fault_);
  return CanFillAllInputs();
}

absl::Status VisionModel::CanClassify() const {
  if (!model_.image || !model_.image->refusal.empty() || !model_.classifier)
    return RefuseTask(VisionTask::kClassify, model_);
  RETURN_IF_ERROR(classifier_fault_);
  return CanFillAllInputs();
}

absl::Status VisionModel::CanEmbed() const {
  if (!model_.image || !model_.image->refusal.empty() || !model_.embedder)
    return RefuseTask(VisionTask::kEmbed, model_);
  return CanFillAllInputs();
}

absl::Status VisionModel::CanFillAllInputs() const {
  for (int i = 0; i < std::ssize(model_.inputs); ++i) {
    if (Fills(i)) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("it needs more than a picture: give its input ",
                     ListOf({&model_.inputs[i], 1}),
                     " a value in inferry.json, as in {\"constants\": {\"",
                     model_.inputs[i].name, "\": [1]}}"));
  }
  return absl::OkStatus();
}

absl::StatusOr<Geometry> VisionModel::Measure(absl::string_view encoded) const {
  if (!model_.image || !model_.image->refusal.empty()) return CanTakePictures();
  ASSIGN_OR_RETURN(const PictureHeader header,
                   ReadPictureHeader(encoded, max_pixels_));
  ASSIGN_OR_RETURN(Geometry geometry, Place(header.upright()));
  geometry.header = header;
  return geometry;
}

absl::StatusOr<Geometry> VisionModel::Place(Size size) const {
  if (!model_.image || !model_.image->refusal.empty()) return CanTakePictures();
  // MXNet trains SSDs on squares, so no other picture has been resized for one.
  if (IsSsdOfUnknownSize(model_) &&
      (size.width != size.height || size.width > model_.image->max_long_side)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "no file gives the size that this SSD was trained for, and at ",
        size.width, "x", size.height,
        " its boxes would be too large or too small; state image.width and "
        "image.height in inferry.json, such as 512 and 512"));
  }
  return PlacePicture(*model_.image, size);
}

Size VisionModel::LeastDecodedSize(const Geometry& geometry) const {
  return model_.image->jpeg_downscale ? geometry.resized : geometry.picture;
}

size_t VisionModel::BytesToFill(const Geometry& geometry) const {
  return model_.image
             ? BytesToDecode(geometry.header, LeastDecodedSize(geometry))
             : 0;
}

absl::Status VisionModel::AllocateAuxiliary(Size size, int64_t rows,
                                            std::span<Tensor> inputs) const {
  for (const AuxiliaryInput& input : model_.auxiliary_inputs) {
    Tensor& tensor = inputs[input.input];
    ASSIGN_OR_RETURN(tensor,
                     Tensor::Zeros(model_.inputs[input.input].dtype,
                                   AuxiliaryShape(model_, input, size, rows)));
    if (input.kind == AuxiliaryInput::Kind::kConstant) {
      WriteRepeated(input.values, tensor);
    } else if (input.kind == AuxiliaryInput::Kind::kDefault) {
      FillWithCopies(model_.input_defaults.at(model_.inputs[input.input].name),
                     tensor);
    } else if ((tensor.rank() > 1 ? tensor.shape()[0] : 1) < rows) {
      return Invalid("the input ", ListOf({&model_.inputs[input.input], 1}),
                     " has no room for ", rows, " pictures");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> VisionModel::AllocateInputs(
    Size size, int64_t rows, bool for_device) const {
  if (!model_.image) return CanTakePictures();
  const DataDesc& desc = model_.inputs[model_.image->input];
  if (rows < 1 || (rows > 1 && !has_batch_axis())) {
    return Invalid("the input ", ListOf({&desc, 1}), " cannot hold ", rows,
                   " pictures");
  }
  const int64_t all_rows = has_batch_axis() ? std::max(rows, desc.shape[0]) : 1;
  const auto allocate = all_rows > rows ? Tensor::Zeros : Tensor::Uninitialized;
  std::vector<Tensor> inputs(model_.inputs.size());
  ASSIGN_OR_RETURN(inputs[model_.image->input],
                   allocate(for_device && HasRoomForRecord(*model_.image, size)
                                ? kPictureRecords
                                : desc.dtype,
                            ImageShape(*model_.image, size, all_rows)));
  if (Tensor& image = inputs[model_.image->input];
      image.dtype() != desc.dtype) {
    // A device must find no stray offsets in a row that is never filled.
    for (int64_t row = 0; row < rows; ++row)
      std::memset(image.mutable_bytes() + row * (image.byte_size() / all_rows),
                  0, sizeof(PictureRecord));
  }
  RETURN_IF_ERROR(AllocateAuxiliary(size, all_rows, inputs));
  return inputs;
}

absl::Status VisionModel::FillRow(absl::string_view encoded,
                                  const Geometry& geometry, int64_t row,
                                  std::span<Tensor> inputs) const {
  if (!model_.image) return CanTakePictures();
  const RowFormat format =
      ChooseRowFormat(geometry.header, LeastDecodedSize(geometry));
  return Fill(
      [&](PixelRowSink sink) { return DecodeRows(encoded, format, sink); },
      format, geometry, row, inputs);
}

absl::Status VisionModel::FillRow(const Crop& crop, const Geometry& geometry,
                                  int64_t row, std::span<Tensor> inputs) const {
  return Fill([&](PixelRowSink sink) { return crop.ReadRows(sink); },
              crop.format(), geometry, row, inputs);
}

absl::Status VisionModel::Fill(PixelRowSource rows, const RowFormat& format,
                               const Geometry& geometry, int64_t row,
                               std::span<Tensor> inputs) const {
  if (!model_.image) return CanTakePictures();
  const ImageSpec& spec = *model_.image;
  const Tensor& all = inputs[spec.input];
  const auto write = all.dtype() == model_.inputs[spec.input].dtype
                         ? WritePicture
                         : WritePictureRecord;
  const int64_t count = has_batch_axis() ? all.shape()[0] : 1;
  if (row < 0 || row >= count ||
      all.shape() != ImageShape(spec, geometry.input, count)) {
    return absl::InternalError("the batch was allocated for other pictures");
  }
  Tensor pixels = has_batch_axis() ? all.Rows(row, 1) : all;
  absl::Status status = CatchExceptions([&]() -> absl::Status {
    FillAuxiliaryRow(model_, geometry, row, inputs);
    if (UprightSize(format.stored, format.orientation) != geometry.picture)
      return absl::InternalError("the picture has not been measured");
    return write(rows, format, spec, geometry, pixels);
  });
  if (!status.ok()) std::memset(pixels.mutable_bytes(), 0, pixels.byte_size());
  return status;
}

absl::StatusOr<ReadyInputs> VisionModel::WrapTensor(
    const Tensor& pixels) const {
  if (!model_.image) return CanTakePictures();
  const DataDesc& desc = model_.inputs[model_.image->input];
  Shape shape = pixels.shape();
  if (has_batch_axis() && shape.size() == 3) shape.insert(shape.begin(), 1);
  const Tensor image = pixels.Reshaped(shape);
  if (!FitsImageInput(image, desc, has_batch_axis())) {
    return Invalid("input \"", desc.name, "\" takes ", TypeString(desc),
                   ", not ", TypeString(pixels));
  }
  const ImageAxes axes = AxesOf(model_.image->layout);
  const Size size = {static_cast<int>(shape[axes.width]),
                     static_cast<int>(shape[axes.height])};
  ReadyInputs ready = {.inputs = std::vector<Tensor>(model_.inputs.size()),
                       .rows = has_batch_axis() ? shape[0] : 1,
                       .geometry = {size, size, size}};
  ready.inputs[model_.image->input] = image;
  RETURN_IF_ERROR(AllocateAuxiliary(size, ready.rows, ready.inputs));
  for (int64_t row = 0; row < ready.rows; ++row) {
    FillAuxiliaryRow(model_, ready.geometry, row, ready.inputs);
  }
  return ready;
}

absl::StatusOr<ReadyInputs> VisionModel::Prepare(Example example) const {
  if (!model_.image) return CanTakePictures();
  RETURN_IF_ERROR(CanFillAllInputs());
  const ImageSpec& spec = *model_.image;
  const Size size =
      spec.width > 0 ? Size{spec.width, spec.height} : kExampleSize;
  ReadyInputs ready = {.rows = 1};
  ASSIGN_OR_RETURN(ready.geometry, PlacePicture(spec, size));
  ASSIGN_OR_RETURN(ready.inputs, AllocateInputs(ready.geometry.input, 1));
  Picture picture = GrayPicture(size);
  if (example == Example::kPattern) DrawRamps(picture);
  RETURN_IF_ERROR(
      Fill([&](PixelRowSink sink) { return ReadRows(picture, sink); }, {size},
           ready.geometry, 0, ready.inputs));
  return ready;
}

absl::StatusOr<Tensor> VisionModel::DrawTestPattern(bool for_device) const {
  if (!model_.image) return CanTakePictures();
  constexpr RowFormat kFormat = {.stored = {45, 61}, .orientation = 6};
  Picture picture = GrayPicture(kFormat.stored);
  DrawRamps(picture);
  ASSIGN_OR_RETURN(
      const Geometry geometry,
      PlacePicture(*model_.image,
                   UprightSize(kFormat.stored, kFormat.orientation)));
  ASSIGN_OR_RETURN(std::vector<Tensor> inputs,
                   AllocateInputs(geometry.input, 1, for_device));
  RETURN_IF_ERROR(
      Fill([&](PixelRowSink sink) { return ReadRows(picture, sink); }, kFormat,
           geometry, 0, inputs));
  return inputs[model_.image->input];
}

std::vector<Tensor> VisionModel::ExampleInputs() const {
  return Prepare(Example::kGray).value_or(ReadyInputs()).inputs;
}

}  // namespace inferry
