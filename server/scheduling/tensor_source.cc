#include "server/scheduling/tensor_source.h"

#include <utility>

#include "engine/base/status.h"
#include "server/scheduling/batch.h"

namespace inferry {
namespace {

size_t TotalBytes(std::span<const Tensor> tensors) {
  size_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.byte_size();
  return bytes;
}

class TensorRows : public RowSource {
 public:
  TensorRows(std::vector<Tensor> inputs, BatchAxes axes)
      : inputs_(std::move(inputs)),
        axes_(std::move(axes)),
        rows_(axes_.CountRows(inputs_)) {}

  std::vector<RowGroup> Groups() const override {
    BatchKey key;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (IsShared(i)) {
        key.AddShared(inputs_[i]);
      } else {
        key.AddRowOf(inputs_[i], RowAxisOf(i));
      }
    }
    std::vector<RowGroup> groups;  // A braced list would copy the key.
    groups.push_back({std::move(key), rows_, RowsPerBatch(ByteSize() / rows_)});
    return groups;
  }

  size_t ByteSize() const override { return TotalBytes(inputs_); }

  std::optional<std::vector<Tensor>> Borrow(RowRange rows) const override {
    std::vector<Tensor> views = inputs_;
    for (size_t i = 0; i < views.size() && rows.count < rows_; ++i) {
      if (RowAxisOf(i) > 0) return std::nullopt;
      if (!IsShared(i)) views[i] = inputs_[i].Rows(rows.begin, rows.count);
    }
    return views;
  }

  absl::StatusOr<std::vector<Tensor>> Allocate(int64_t /*row*/,
                                               int64_t count) const override {
    std::vector<Tensor> batch = inputs_;
    for (size_t i = 0; i < batch.size(); ++i) {
      if (IsShared(i)) continue;
      ASSIGN_OR_RETURN(batch[i],
                       AllocateRowsAlong(RowAxisOf(i), inputs_[i], count));
    }
    return batch;
  }

  absl::Status Fill(int64_t row, int64_t at,
                    std::span<Tensor> batch) const override {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!IsShared(i))
        CopyRowsAlong(RowAxisOf(i), inputs_[i], row, 1, batch[i], at);
    }
    return absl::OkStatus();
  }

  int RowAxisOf(size_t input) const override { return axes_.inputs[input]; }

 private:
  bool IsShared(size_t input) const {
    return RowAxisOf(input) == BatchAxes::kShared;
  }

  const std::vector<Tensor> inputs_;
  const BatchAxes axes_;
  const int64_t rows_;
};

class WholeRuns : public RowSource {
 public:
  explicit WholeRuns(std::vector<std::vector<Tensor>> runs)
      : runs_(std::move(runs)) {}

  std::vector<RowGroup> Groups() const override {
    int64_t units = 0;
    for (const Tensor& input : runs_.front()) units += input.size();
    return {{BatchKey::Alone(RowKind::kTensors, units), std::ssize(runs_)}};
  }

  size_t ByteSize() const override {
    size_t bytes = 0;
    for (const std::vector<Tensor>& inputs : runs_) bytes += TotalBytes(inputs);
    return bytes;
  }

  std::optional<std::vector<Tensor>> Borrow(RowRange rows) const override {
    return runs_[rows.begin];
  }

  absl::StatusOr<std::vector<Tensor>> Allocate(
      int64_t /*row*/, int64_t /*count*/) const override {
    return NeverShared();
  }

  absl::Status Fill(int64_t /*row*/, int64_t /*at*/,
                    std::span<Tensor> /*batch*/) const override {
    return NeverShared();
  }

 private:
  static absl::Status NeverShared() {
    return absl::InternalError("these inputs cannot share a batch");
  }

  std::vector<std::vector<Tensor>> runs_;
};

}  // namespace

std::unique_ptr<RowSource> SourceOfRows(std::vector<Tensor> inputs) {
  BatchAxes first = {.inputs = std::vector<int>(inputs.size())};
  return SourceOfRows(std::move(inputs), std::move(first));
}

std::unique_ptr<RowSource> SourceOfRows(std::vector<Tensor> inputs,
                                        BatchAxes axes) {
  return std::make_unique<TensorRows>(std::move(inputs), std::move(axes));
}

std::unique_ptr<RowSource> SourceOfRuns(std::vector<std::vector<Tensor>> runs) {
  return std::make_unique<WholeRuns>(std::move(runs));
}

}  // namespace inferry
