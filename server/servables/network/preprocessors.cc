#include "server/servables/network/preprocessors.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/base/status.h"
#include "server/base/text.h"
#include "server/scheduling/batch.h"
#include "server/scheduling/tensor_source.h"
#include "server/servables/network/flat_arrays.h"
#include "server/servables/network/picture_source.h"
#include "server/servables/network/text_source.h"

namespace inferry {
namespace {

using Share = RowLayout::Share;

std::vector<Tensor> TensorsOf(const Inputs& inputs) {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs.tensors.size());
  for (const auto& tensor : inputs.tensors)
    tensors.push_back(tensor ? *tensor : Tensor());
  return tensors;
}

bool MayShareBatches(const NetworkCall& call, const BatchAxes& axes,
                     const std::vector<Tensor>& inputs) {
  const Network& network = call.model.network();
  const int64_t rows = axes.CountRows(inputs);
  if (rows == 0 || !network.CanBatch(inputs)) return false;
  if (network.batchable()) return true;
  // A config's limits and delays count the first axis.
  if (call.signature.limits_batch && !axes.AreAllFirst()) return false;
  // Many rows may be the samples of one signal, which would be slow to cut up.
  size_t bytes = 0;
  for (const Tensor& input : inputs) bytes += input.byte_size();
  return rows <= RowsPerBatch(bytes / rows);
}

absl::StatusOr<Rows> RowsOf(const NetworkCall& call,
                            std::vector<Tensor> tensors) {
  const LoadedNetwork& model = call.model;
  absl::Status fit = model.network().CheckInputs(tensors);
  if (!fit.ok() && !model.specializes()) return fit;
  const std::optional<BatchAxes>& axes = model.network().batch_axes();
  if (fit.ok() && axes && MayShareBatches(call, *axes, tensors))
    return Rows{SourceOfRows(std::move(tensors), *axes)};
  return Rows{SourceOfRuns({std::move(tensors)}), {Share::kWhole}};
}

absl::StatusOr<Rows> TensorRows(const NetworkCall& call, Inputs& inputs) {
  return RowsOf(call, TensorsOf(inputs));
}

absl::StatusOr<Rows> FlatArrayRows(const NetworkCall& call, Inputs& inputs) {
  std::vector<Tensor> tensors = TensorsOf(inputs);
  ASSIGN_OR_RETURN(const std::optional<DType> type,
                   ShapeFlatArrays(call.signature.model_inputs, tensors));
  ASSIGN_OR_RETURN(Rows rows, RowsOf(call, std::move(tensors)));
  rows.layout.flat_type = type;
  return rows;
}

absl::StatusOr<ReadyInputs> Wrap(const LoadedNetwork& model,
                                 const Tensor& pixels) {
  ASSIGN_OR_RETURN(ReadyInputs ready, model.vision().WrapTensor(pixels));
  RETURN_IF_ERROR(model.network().CheckInputs(ready.inputs));
  return ready;
}

// `count` rows of `pixels` from `first` on, with zeros for those past its end.
absl::StatusOr<Tensor> PaddedRows(const Tensor& pixels, int64_t first,
                                  int64_t count) {
  const int64_t real = std::min(count, pixels.shape().front() - first);
  if (real == count) return pixels.Rows(first, count);
  Shape padding = pixels.shape();
  padding.front() = count - real;
  ASSIGN_OR_RETURN(Tensor zeros, Tensor::Zeros(pixels.dtype(), padding));
  return JoinRows(std::array{pixels.Rows(first, real), std::move(zeros)});
}

// For a model that does not batch pictures: as many runs as the pictures need.
absl::StatusOr<Rows> InFixedBatches(const LoadedNetwork& model,
                                    const Tensor& pixels) {
  const int64_t count = pixels.shape().front();
  const int64_t step = model.fixed_batch_size();
  std::vector<std::vector<Tensor>> runs;
  Geometry geometry;
  for (int64_t first = 0; first < count; first += step) {
    ASSIGN_OR_RETURN(Tensor rows, PaddedRows(pixels, first, step));
    if (!model.vision().has_batch_axis()) {
      rows = rows.Reshaped({rows.shape().begin() + 1, rows.shape().end()});
    }
    ASSIGN_OR_RETURN(ReadyInputs ready, Wrap(model, rows));
    geometry = ready.geometry;
    runs.push_back(std::move(ready.inputs));
  }
  return Rows{SourceOfRuns(std::move(runs)),
              {Share::kFixedRows, std::vector(count, geometry), step}};
}

// Pictures that the caller has decoded and normalised.
absl::StatusOr<Rows> PixelRows(const NetworkCall& call, Inputs& inputs) {
  const int place = call.signature.picture_input;
  const DataDesc& input = call.signature.model_inputs[place];
  const Tensor given = inputs.tensors[place].value_or(Tensor());
  Shape shape = given.shape();
  if (shape.size() == 3) shape.insert(shape.begin(), 1);
  if (shape.size() != 4 || given.size() == 0) {
    return Invalid("input ", Quoted(input.name), " is ", TypeString(given),
                   ", but must hold pictures as ", TypeString(input));
  }
  RETURN_IF_ERROR(call.signature.CheckPictureCount(shape.front()));
  const Tensor pixels = given.Reshaped(std::move(shape));
  if (!call.model.batches_pictures()) return InFixedBatches(call.model, pixels);
  ASSIGN_OR_RETURN(ReadyInputs ready, Wrap(call.model, pixels));
  return Rows{SourceOfRows(std::move(ready.inputs)),
              {Share::kRows, std::vector(ready.rows, ready.geometry)}};
}

struct Preprocessor {
  bool (*takes)(const NetworkCall&, Task, const Inputs&);
  absl::StatusOr<Rows> (*make_rows)(const NetworkCall&, Inputs&);
};

constexpr Preprocessor kPreprocessors[] = {
    {[](const NetworkCall&, Task, const Inputs& inputs) {
       return inputs.texts.has_value();
     },
     PreparedTextRows},
    {[](const NetworkCall&, Task, const Inputs& inputs) {
       return !inputs.pictures.empty() || !inputs.crops.empty();
     },
     RowsOfPictures},
    {[](const NetworkCall&, Task task, const Inputs&) {
       return task == Task::kDetect;
     },
     PixelRows},
    {[](const NetworkCall& call, Task, const Inputs& inputs) {
       return call.signature.takes_inputs_by_place &&
              !call.model.network().CheckInputs(TensorsOf(inputs)).ok();
     },
     FlatArrayRows},
    {[](const NetworkCall&, Task, const Inputs&) { return true; }, TensorRows},
};

}  // namespace

absl::StatusOr<Rows> Preprocess(const NetworkCall& call, Task task,
                                Inputs inputs) {
  const auto* const preprocessor = std::ranges::find_if(
      kPreprocessors,
      [&](const Preprocessor& each) { return each.takes(call, task, inputs); });
  return preprocessor->make_rows(call, inputs);
}

}  // namespace inferry
