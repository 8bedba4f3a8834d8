#include "server/scheduling/tensor_source.h"

#include <algorithm>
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
  explicit TensorRows(std::vector<Tensor> inputs)
      : inputs_(std::move(inputs)) {}

  std::vector<RowGroup> Groups() const override {
    BatchKey key;
    for (const Tensor& input : inputs_) key.AddRowOf(input);
    const int64_t rows = inputs_.front().shape().front();
    std::vector<RowGroup> groups;  // A braced list would copy the key.
    groups.push_back({std::move(key), rows, RowsPerBatch(ByteSize() / rows)});
    return groups;
  }

  size_t ByteSize() const override { return TotalBytes(inputs_); }

  std::optional<std::vector<Tensor>> Borrow(RowRange rows) const override {
    std::vector<Tensor> views;
    views.reserve(inputs_.size());
    for (const Tensor& input : inputs_) {
      views.push_back(input.Rows(rows.begin, rows.count));
    }
    return views;
  }

  absl::StatusOr<std::vector<Tensor>> Allocate(int64_t /*row*/,
                                               int64_t count) const override {
    std::vector<Tensor> batch;
    for (const Tensor& input : inputs_) {
      ASSIGN_OR_RETURN(batch.emplace_back(), AllocateRowsLike(input, count));
    }
    return batch;
  }

  absl::Status Fill(int64_t row, int64_t at,
                    std::span<Tensor> batch) const override {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      CopyRow(inputs_[i], row, batch[i], at);
    }
    return absl::OkStatus();
  }

 private:
  std::vector<Tensor> inputs_;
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
  return std::make_unique<TensorRows>(std::move(inputs));
}

std::unique_ptr<RowSource> SourceOfRuns(std::vector<std::vector<Tensor>> runs) {
  return std::make_unique<WholeRuns>(std::move(runs));
}

absl::StatusOr<Tensor> AllocateRowsLike(const Tensor& tensor, int64_t count) {
  Shape shape = tensor.shape();
  shape.front() = count;
  return Tensor::Uninitialized(tensor.dtype(), std::move(shape));
}

void CopyRow(const Tensor& from, int64_t row, Tensor& to, int64_t at) {
  const size_t row_bytes = from.byte_size() / from.shape().front();
  std::copy_n(from.bytes() + row * row_bytes, row_bytes,
              to.mutable_bytes() + at * row_bytes);
}

}  // namespace inferry
