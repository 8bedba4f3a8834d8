#include "server/servables/network/output_joiner.h"

#include "engine/base/status.h"
#include "server/base/text.h"
#include "server/servables/network/flat_arrays.h"
#include "server/servables/row_axis.h"

namespace inferry {
namespace {

absl::StatusOr<Tensor> Join(int axis, std::map<int64_t, Tensor> pieces) {
  Tensor& first = pieces.begin()->second;
  if (pieces.size() == 1) return std::move(first);
  const auto one_row = [&](const Tensor& piece) {
    Shape shape = piece.shape();
    shape[axis] = 1;
    return shape;
  };
  const Shape expected = one_row(first);
  std::vector<Tensor> parts;
  parts.reserve(pieces.size());
  for (const auto& [row, piece] : pieces) {
    if (const Shape actual = one_row(piece); actual != expected) {
      return Invalid("row 0 gives ", NameOf(first.dtype()), ToString(expected),
                     " but row ", row, " gives ", NameOf(piece.dtype()),
                     ToString(actual), "; send them in separate requests");
    }
    parts.push_back(piece);
  }
  return JoinAlong(axis, parts);
}

}  // namespace

absl::Status OutputJoiner::Read(RowRange rows, std::span<const Tensor> outputs,
                                int64_t at) {
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < outputs.size(); ++i) {
    absl::StatusOr<Tensor> piece =
        Cut(outputs[i], RowAxisOf(i), at, rows.count);
    if (!piece.ok()) return Blame(i, piece.status());
    bytes_ += piece->byte_size();
    if (bytes_ > kMaxOutputBytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the outputs exceed the limit of ", kMaxOutputBytes,
                       " bytes; send fewer rows in a request"));
    }
    RETURN_IF_ERROR(Blame(i, call_.ticket.HoldOutput(piece->byte_size())));
    pieces_[i].emplace(rows.begin, *std::move(piece));
  }
  return absl::OkStatus();
}

absl::StatusOr<Results> OutputJoiner::Collect() {
  std::vector<NamedTensor> outputs;
  for (size_t i = 0; i < pieces_.size(); ++i) {
    absl::StatusOr<Tensor> joined =
        Join(RowAxisOf(i), std::exchange(pieces_[i], {}));
    if (!joined.ok()) return Blame(i, joined.status());
    outputs.push_back(
        {call_.signature.model_outputs[i].name, *std::move(joined)});
  }
  if (layout_.flat_type) RETURN_IF_ERROR(Flatten(*layout_.flat_type, outputs));
  return Results(std::move(outputs));
}

absl::Status OutputJoiner::Blame(size_t output,
                                 const absl::Status& status) const {
  if (status.ok()) return status;
  return Annotate(
      status, "output " + Quoted(call_.signature.model_outputs[output].name));
}

int OutputJoiner::RowAxisOf(size_t output) const {
  const std::optional<BatchAxes>& axes = call_.model.network().batch_axes();
  return axes && layout_.share == RowLayout::Share::kRows
             ? axes->outputs[output]
             : 0;
}

absl::StatusOr<Tensor> OutputJoiner::Cut(const Tensor& output, int axis,
                                         int64_t at, int64_t count) const {
  if (layout_.share == RowLayout::Share::kWhole) return output;
  const int64_t fixed = call_.model.fixed_batch_size();
  const int64_t size = output.rank() == 0 ? 0 : output.shape()[axis];
  if (layout_.share == RowLayout::Share::kRows ? at + count <= size
                                               : size == fixed) {
    return RowsAlong(axis, output, at, count);
  }
  // A Squeeze with no axes takes the axis of a lone picture.
  if (call_.signature.output_ranks_vary && fixed == 1)
    return WithRowAxis(output);
  return Invalid(TypeString(output),
                 " does not have a row for each picture; send ", fixed,
                 " in each request");
}

}  // namespace inferry
