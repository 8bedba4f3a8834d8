#include "server/scheduling/batch.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <optional>
#include <utility>

#include "engine/base/checkpoint.h"
#include "engine/base/ledger.h"
#include "engine/base/status.h"
#include "engine/tensor/batch_axes.h"

namespace inferry {
namespace {

// On a CPU, larger batches add more latency and memory than throughput.
constexpr size_t kBatchInputBytes = size_t{4} << 20;
constexpr size_t kMinBatchRows = 2;
constexpr size_t kMaxBatchRows = 32;

constexpr std::chrono::seconds kLongMemoryWait(1);

// Rows of one slice, which start at row `at` of the batch.
struct Part {
  Slice* slice;
  RowRange rows;
  int64_t at;
};

int64_t RowCount(std::span<const Part> parts) {
  return parts.back().at + parts.back().rows.count - parts.front().at;
}

float MinScoreOf(std::span<const Part> parts) {
  float least = parts.front().slice->job->min_score;
  for (const Part& part : parts)
    least = std::min(least, part.slice->job->min_score);
  return least;
}

absl::StatusOr<std::vector<Tensor>> JoinBorrowed(std::span<const Part> parts) {
  std::vector<std::vector<Tensor>> by_input;
  for (const auto& [slice, rows, at] : parts) {
    for (int64_t row = rows.begin; row < rows.begin + rows.count; ++row) {
      const auto lent = slice->job->source->Borrow({row, 1});
      if (!lent) return absl::InternalError("a text has no inputs");
      by_input.resize(lent->size());
      for (size_t i = 0; i < lent->size(); ++i)
        by_input[i].push_back((*lent)[i]);
    }
  }
  std::vector<Tensor> inputs;
  for (const std::vector<Tensor>& pieces : by_input) {
    ASSIGN_OR_RETURN(inputs.emplace_back(), JoinRows(pieces));
  }
  return inputs;
}

class Batch {
 public:
  Batch(std::span<Slice> slices, const BatchKey& key, BatchRunner& runner,
        int width, Workers& workers)
      : key_(key), runner_(runner), width_(width), workers_(workers) {
    for (Slice& slice : slices) {
      parts_.push_back({&slice, slice.rows, rows_});
      rows_ += slice.rows.count;
    }
  }

  absl::Status GatherAndRun() {
    if (key_.kind != RowKind::kTexts) RETURN_IF_ERROR(Gather());
    Run(parts_);
    return absl::OkStatus();
  }

 private:
  absl::Status Gather() {
    const Part& first = parts_.front();
    const RowSource& source = *first.slice->job->source;
    if (parts_.size() == 1) {
      if (auto ready = source.Borrow(first.rows)) {
        inputs_ = *std::move(ready);
        return absl::OkStatus();
      }
    }
    ASSIGN_OR_RETURN(inputs_, source.Allocate(first.rows.begin, rows_));
    FillRows();
    return absl::OkStatus();
  }

  void FillRows() {
    std::vector<const Part*> owners;
    for (const Part& part : parts_) {
      owners.insert(owners.end(), part.rows.count, &part);
    }
    std::vector<absl::Status> statuses(rows_);
    workers_.ParallelFor(rows_, [&](int64_t at) {
      const Part& part = *owners[at];
      statuses[at] = CatchExceptions([&] {
        RETURN_IF_ERROR(Checkpoint());
        return part.slice->job->source->Fill(part.rows.begin + at - part.at, at,
                                             inputs_);
      });
    });
    for (int64_t at = 0; at < rows_; ++at) {
      owners[at]->slice->status.Update(statuses[at]);
    }
  }

  // `parts` are neighbours in the batch.
  void Run(std::span<const Part> parts) {
    if (std::ranges::none_of(
            parts, [](const Part& part) { return part.slice->status.ok(); })) {
      return;
    }
    const absl::StatusOr<std::vector<Tensor>> outputs =
        CatchExceptions([&]() -> absl::StatusOr<std::vector<Tensor>> {
          RETURN_IF_ERROR(Checkpoint());
          ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, InputsOf(parts));
          return runner_.Run(
              {inputs, key_.kind, RowCount(parts), width_, MinScoreOf(parts)});
        });
    if (outputs.ok()) {
      Deliver(parts, *outputs);
    } else if (MemoryRetryTime(outputs.status()) &&
               Clock::now() - start_ > kLongMemoryWait) {
      // Each smaller part would wait as long again.
      for (const Part& part : parts_) {
        if (part.at + part.rows.count > parts.front().at)
          part.slice->status.Update(outputs.status());
      }
    } else if (parts.size() > 1) {
      Run(parts.first(parts.size() / 2));
      Run(parts.subspan(parts.size() / 2));
    } else if (absl::IsResourceExhausted(outputs.status()) &&
               CanSplit(parts.front())) {
      RunInHalves(parts.front());
    } else {
      parts.front().slice->status.Update(outputs.status());
    }
  }

  bool CanSplit(const Part& part) const {
    return key_.merges && part.rows.count > 1;
  }

  void RunInHalves(const Part& part) {
    const auto [begin, count] = part.rows;
    const int64_t half = count / 2;
    Run(std::array{Part{part.slice, {begin, half}, part.at}});
    Run(std::array{
        Part{part.slice, {begin + half, count - half}, part.at + half}});
  }

  absl::StatusOr<std::vector<Tensor>> InputsOf(
      std::span<const Part> parts) const {
    if (key_.kind == RowKind::kTexts) return JoinBorrowed(parts);
    std::vector<Tensor> inputs = inputs_;
    if (RowCount(parts) == rows_) return inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int axis = parts.front().slice->job->source->RowAxisOf(i);
      if (axis == BatchAxes::kShared) continue;
      ASSIGN_OR_RETURN(inputs[i], RowsAlong(axis, inputs_[i], parts.front().at,
                                            RowCount(parts)));
    }
    return inputs;
  }

  void Deliver(std::span<const Part> parts, std::span<const Tensor> outputs) {
    workers_.ParallelFor(std::ssize(parts), [&](int64_t i) {
      Slice& slice = *parts[i].slice;
      if (!slice.status.ok()) return;
      slice.status = CatchExceptions([&] {
        return slice.job->sink(parts[i].rows, outputs,
                               parts[i].at - parts.front().at);
      });
    });
  }

  const BatchKey& key_;
  BatchRunner& runner_;
  const int width_;
  Workers& workers_;
  const Clock::time_point start_ = Clock::now();
  std::vector<Part> parts_;
  int64_t rows_ = 0;
  std::vector<Tensor> inputs_;
};

}  // namespace

void RunBatch(std::span<Slice> slices, const BatchKey& key, BatchRunner& runner,
              int width, Workers& workers) {
  const absl::Status status = CatchExceptions([&] {
    return Batch(slices, key, runner, width, workers).GatherAndRun();
  });
  for (Slice& slice : slices) slice.status.Update(status);
}

int64_t RowsPerBatch(size_t row_bytes) {
  const size_t fit = kBatchInputBytes / std::max<size_t>(row_bytes, 1);
  return static_cast<int64_t>(
      std::bit_floor(std::clamp(fit, kMinBatchRows, kMaxBatchRows)));
}

int64_t DeviceBatchSize(int64_t rows, const RowGroup& group) {
  constexpr int64_t kMostRows = 64;
  constexpr int64_t kTimesTheCpus = 16;
  const int64_t wanted = std::min(rows, group.rows_per_batch * kTimesTheCpus);
  // Their run is rounded up instead.
  if (group.is_packed) return wanted;
  const int64_t most = std::min(wanted, kMostRows);
  // 1, 2, 3, 4, 6, 8, 12, ...
  const auto power = static_cast<int64_t>(std::bit_floor<uint64_t>(most));
  return power + (most & power / 2);
}

}  // namespace inferry
