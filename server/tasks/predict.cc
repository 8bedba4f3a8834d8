#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "engine/base/status.h"
#include "server/base/text.h"
#include "server/batching/tensor_source.h"
#include "server/repository/row_axis.h"
#include "server/tasks/flat_arrays.h"
#include "server/tasks/named_inputs.h"
#include "server/tasks/picture_source.h"
#include "server/tasks/prepared.h"

namespace inferry {
namespace {

// Which part of a run's outputs is a request's.
enum class Share : uint8_t {
  kWhole,      // All: the request is one run. They need have no rows.
  kRows,       // Its rows of a batch.
  kFixedRows,  // Its rows of a fixed batch, if the outputs prove to have rows.
};

// The outputs, their message and its bytes all exist at once.
constexpr size_t kCopiesOfAReply = 3;

// Puts a request's outputs together from the batches that it ran in.
class OutputJoiner {
 public:
  OutputJoiner(const ServedModel& model, Share share, MemoryCharge& memory)
      : model_(model),
        share_(share),
        memory_(memory),
        pieces_(model.outputs().size()) {}

  absl::Status Add(RowRange rows, std::span<const Tensor> outputs, int64_t at) {
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < outputs.size(); ++i) {
      ASSIGN_OR_RETURN(Tensor piece,
                       Annotate(Cut(outputs[i], at, rows.count), NameOf(i)));
      bytes_ += piece.byte_size();
      if (bytes_ > kMaxOutputBytes) {
        return absl::ResourceExhaustedError(
            absl::StrCat("the outputs are past the limit of ", kMaxOutputBytes,
                         " bytes; send fewer rows in a request"));
      }
      RETURN_IF_ERROR(Annotate(
          memory_.Grow(kCopiesOfAReply * piece.byte_size()), NameOf(i)));
      pieces_[i].emplace(rows.begin, std::move(piece));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<NamedTensor>> Join() const {
    std::vector<NamedTensor> outputs;
    for (size_t i = 0; i < pieces_.size(); ++i) {
      ASSIGN_OR_RETURN(Tensor joined, Annotate(Join(pieces_[i]), NameOf(i)));
      outputs.push_back({model_.outputs()[i].name, std::move(joined)});
    }
    return outputs;
  }

 private:
  using Pieces = std::map<int64_t, Tensor>;  // By first row.

  std::string NameOf(size_t output) const {
    return absl::StrCat("output ", Quoted(model_.outputs()[output].name));
  }

  absl::StatusOr<Tensor> Cut(const Tensor& output, int64_t at,
                             int64_t count) const {
    if (share_ == Share::kWhole) return output;
    const int64_t size = output.rank() == 0 ? 0 : output.shape().front();
    if (share_ == Share::kRows ? at + count <= size
                               : size == model_.fixed_batch_size()) {
      return output.Rows(at, count);
    }
    // A Squeeze with no axes takes the axis of a lone picture.
    if (model_.network().has_variants() && model_.fixed_batch_size() == 1)
      return WithRowAxis(output);
    return Invalid(TypeString(output),
                   " does not have a row for each picture; send ",
                   model_.fixed_batch_size(), " in each request");
  }

  static absl::StatusOr<Tensor> Join(const Pieces& pieces) {
    const Tensor& first = pieces.begin()->second;
    if (pieces.size() == 1) return first;
    std::vector<Tensor> parts;
    parts.reserve(pieces.size());
    for (const auto& [row, piece] : pieces) {
      if (!std::equal(first.shape().begin() + 1, first.shape().end(),
                      piece.shape().begin() + 1, piece.shape().end())) {
        return Invalid("row 0 gives ", RowKey(first), " but row ", row,
                       " gives ", RowKey(piece),
                       "; send them in separate requests");
      }
      parts.push_back(piece);
    }
    return JoinRows(parts);
  }

  const ServedModel& model_;
  const Share share_;
  std::mutex mutex_;
  MemoryCharge& memory_;
  std::vector<Pieces> pieces_;  // By output.
  size_t bytes_ = 0;
};

Prepared<NamedTensor> JoinOutputsOf(std::unique_ptr<RowSource> source,
                                    const ServedModel& model, Share share,
                                    const Request& request) {
  const auto joiner =
      std::make_shared<OutputJoiner>(model, share, request.ticket->memory);
  return {
      .source = std::move(source),
      .sink = [joiner](RowRange rows, std::span<const Tensor> outputs,
                       int64_t at) { return joiner->Add(rows, outputs, at); },
      .collect = [joiner] { return joiner->Join(); }};
}

bool HaveEqualRows(const std::vector<Tensor>& inputs) {
  return !inputs.empty() &&
         std::ranges::all_of(inputs, [&](const Tensor& input) {
           return input.rank() > 0 && input.size() > 0 &&
                  input.shape().front() == inputs.front().shape().front();
         });
}

absl::StatusOr<Prepared<NamedTensor>> PrepareRun(const ServedModel& model,
                                                 std::vector<Tensor> inputs,
                                                 const Request& request) {
  absl::Status fit = model.network().CheckInputs(inputs);
  if (!fit.ok() && !model.specializes()) return fit;
  if (fit.ok() && model.network().batchable() && HaveEqualRows(inputs)) {
    return JoinOutputsOf(SourceOfRows(std::move(inputs)), model, Share::kRows,
                         request);
  }
  return JoinOutputsOf(SourceOfRuns({std::move(inputs)}), model, Share::kWhole,
                       request);
}

absl::StatusOr<Prepared<NamedTensor>> PrepareTensors(const ServedModel& model,
                                                     Request& request) {
  if (model.takes_flat_arrays()) NameByPlace(model.inputs(), request.inputs);
  const auto all = [](int /*input*/) { return true; };
  ASSIGN_OR_RETURN(auto placed,
                   PlaceInputs(model.inputs(), all, std::move(request.inputs)));
  std::vector<Tensor> inputs;
  inputs.reserve(placed.size());
  for (auto& tensor : placed) inputs.push_back(*std::move(tensor));
  std::optional<DType> flat;
  if (model.takes_flat_arrays() && !model.network().CheckInputs(inputs).ok()) {
    ASSIGN_OR_RETURN(flat, ShapeFlatArrays(model.inputs(), inputs));
  }
  ASSIGN_OR_RETURN(auto prepared,
                   PrepareRun(model, std::move(inputs), request));
  if (!flat) return prepared;
  prepared.collect = [collect = std::move(prepared.collect),
                      dtype =
                          *flat]() -> absl::StatusOr<std::vector<NamedTensor>> {
    ASSIGN_OR_RETURN(std::vector<NamedTensor> outputs, collect());
    RETURN_IF_ERROR(Flatten(dtype, outputs));
    return outputs;
  };
  return prepared;
}

Share ShareOfPictures(const ServedModel& model, const RowSource& source) {
  if (model.batches_pictures()) return Share::kRows;
  const std::vector<RowGroup> groups = source.Groups();
  const bool one_full_run =
      groups.size() == 1 && groups.front().rows == model.fixed_batch_size();
  return one_full_run ? Share::kWhole : Share::kFixedRows;
}

}  // namespace

absl::StatusOr<Prepared<NamedTensor>> PreparePredict(const ServedModel& model,
                                                     Request& request) {
  if (request.images.empty()) return PrepareTensors(model, request);
  ASSIGN_OR_RETURN(Pictures pictures, TakePictures(model, request));
  const Share share = ShareOfPictures(model, *pictures.source);
  return JoinOutputsOf(std::move(pictures.source), model, share, request);
}

}  // namespace inferry
