#include "server/servables/network/row_cost.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>
#include <vector>

#include "engine/base/status.h"
#include "server/scheduling/batch.h"

namespace inferry {
namespace {

absl::StatusOr<RowCost> TimeZeros(const Network& network) {
  std::vector<Tensor> row;
  size_t bytes = 0;
  int64_t units = 0;
  for (const DataDesc& desc : network.inputs()) {
    Shape shape = desc.shape;
    if (!shape.empty()) shape.front() = 1;
    ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shape));
    units += count;
    bytes += count * SizeOf(desc.dtype);
    if (RowsPerBatch(bytes) == RowsPerBatch(SIZE_MAX)) {
      return RowCost();
    }
    ASSIGN_OR_RETURN(row.emplace_back(),
                     Tensor::Zeros(desc.dtype, std::move(shape)));
  }
  // A short run is mostly cold caches at first, and cheap to repeat.
  constexpr int kMostRuns = 8;
  constexpr std::chrono::milliseconds kShortRun(1);
  Clock::duration least = Clock::duration::max();
  for (int run = 0; run < kMostRuns && (run == 0 || least < kShortRun); ++run) {
    const Clock::duration start = ThreadCpuTime();
    RETURN_IF_ERROR(network.Probe(row, /*width=*/1).status());
    least = std::min(least, ThreadCpuTime() - start);
  }
  return RowCost{least, units};
}

}  // namespace

RowCost TimeOneRow(const Network& network) {
  if (!network.batchable()) return RowCost();
  return TimeZeros(network).value_or(RowCost());
}

}  // namespace inferry
