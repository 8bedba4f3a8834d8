// From requests' timelines to OTLP's spans. Only names from the repository,
// ids, codes and times enter them. Thread-safe.

#ifndef SERVER_TELEMETRY_SPANS_H_
#define SERVER_TELEMETRY_SPANS_H_

#include <map>
#include <span>
#include <string>

#include "server/base/timeline.h"

namespace inferry {

struct TracedRequest {
  std::string trace_id;   // 32 hex digits.
  std::string parent_id;  // 16, or none.
  std::string trace_state;
  std::string request_id;
  Timeline timeline;
  Clock::time_point end;
};

// About how many spans it becomes.
size_t CountSpans(const Timeline& timeline);

// The body of one export. A request is a span, with one below it for each stage
// and for each step. A step has the same below it.
std::string EncodeSpans(std::span<const TracedRequest> requests,
                        const std::map<std::string, std::string>& resource);

// For ids, which need not be secret. Never 0.
uint64_t RandomId();

}  // namespace inferry

#endif  // SERVER_TELEMETRY_SPANS_H_
