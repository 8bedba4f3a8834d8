// Posts spans to an OpenTelemetry collector, through libcurl.

#ifndef SERVER_TELEMETRY_COLLECTOR_H_
#define SERVER_TELEMETRY_COLLECTOR_H_

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "server/telemetry/trace_options.h"

namespace inferry {

// It asks `gives_up` about once a second. Unavailable if another try may help.
// Call it from one thread at a time.
using PostSpans = std::function<absl::Status(const std::string& body,
                                             std::function<bool()> gives_up)>;

// `url` without its user, password and query, for the log. Thread-safe.
std::string WithoutSecrets(const std::string& url);

// It keeps its connection between calls.
PostSpans ConnectToCollector(const CollectorOptions& options);

}  // namespace inferry

#endif  // SERVER_TELEMETRY_COLLECTOR_H_
