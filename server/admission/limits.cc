#include "server/admission/limits.h"

#include <algorithm>

namespace inferry {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

void Default(size_t& limit, size_t value) {
  if (limit == 0) limit = value;
}

}  // namespace

// Half of the memory is left for the models and their runs.
void Limits::Complete(size_t memory, size_t open_files) {
  Default(memory_budget, memory / 4);
  Default(max_request_bytes, std::min(256 * kMiB, memory_budget / 2));
  Default(max_run_bytes, std::min(4096 * kMiB, memory / 2));
  Default(max_calls,
          std::min<size_t>(grpc_allowance() / kUnreadCallBytes, 8192));
  Default(max_http_connections, std::min<size_t>(open_files / 4, 4096));
  Default(standing_room, std::clamp<size_t>(open_files / 16, 1, 256));
  metrics_ceiling = open_files - std::min<size_t>(open_files / 8, 256);
  http_ceiling = metrics_ceiling - standing_room;
  // It keeps half, however many connections HTTP is allowed.
  grpc_ceiling =
      std::max(open_files / 2,
               http_ceiling - std::min(http_ceiling,
                                       max_http_connections + standing_room));
}

Ledger::Options Limits::ForLedger(size_t memory, bool serves_grpc) const {
  // A flag that asks for more cannot have it without starving the models.
  return {.limit = memory,
          .set_aside = serves_grpc ? std::min(grpc_allowance(), memory / 4) : 0,
          .max_wait = max_queue_time};
}

size_t Limits::grpc_allowance() const {
  return std::max(2 * max_request_bytes, 64 * kMiB);
}

}  // namespace inferry
