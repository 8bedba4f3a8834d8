#include "engine/compile/row_time.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>
#include <vector>

#include "engine/base/cpu_time.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

// Larger rows go at most two to a batch, whatever they cost.
constexpr size_t kMostRowBytes = size_t{1} << 20;

absl::StatusOr<RowTime> TimeZeros(const Network& network) {
  std::vector<Tensor> row;
  size_t bytes = 0;
  int64_t units = 0;
  for (const DataDesc& desc : network.inputs()) {
    Shape shape = desc.shape;
    if (!shape.empty()) shape.front() = 1;
    ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shape));
    units += count;
    bytes += count * SizeOf(desc.dtype);
    if (bytes > kMostRowBytes) return RowTime();
    ASSIGN_OR_RETURN(row.emplace_back(),
                     Tensor::Zeros(desc.dtype, std::move(shape)));
  }
  // A short run is mostly cold caches at first, and cheap to repeat.
  constexpr int kMostRuns = 8;
  constexpr std::chrono::milliseconds kShortRun(1);
  std::chrono::nanoseconds least = std::chrono::nanoseconds::max();
  for (int run = 0; run < kMostRuns && (run == 0 || least < kShortRun); ++run) {
    const std::chrono::nanoseconds start = ThreadCpuTime();
    RETURN_IF_ERROR(network.Probe(row, /*width=*/1).status());
    least = std::min(least, ThreadCpuTime() - start);
  }
  return RowTime{least, units};
}

}  // namespace

RowTime TimeOneRow(const Network& network) {
  if (!network.batchable()) return RowTime();
  return TimeZeros(network).value_or(RowTime());
}

}  // namespace inferry
