// Whether requests are traced, which ones, and where their spans go. Plain
// values.

#ifndef SERVER_TELEMETRY_TRACE_OPTIONS_H_
#define SERVER_TELEMETRY_TRACE_OPTIONS_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/base/clock.h"

namespace inferry {

struct CollectorOptions {
  std::string url = "http://localhost:4318/v1/traces";
  std::map<std::string, std::string> headers;
  Clock::duration timeout = std::chrono::seconds(10);
  // PEM files. Each may be empty.
  std::string ca_file;
  std::string certificate_file;
  std::string key_file;
};

struct TraceOptions {
  bool is_on = false;

  // Whether a traceparent's own flag decides for its request.
  bool follows_parent = true;
  double ratio = 1;  // Of the others, by their trace ids.
  // Triton's: every so many of the others, or none for 0, in place of `ratio`;
  // and the most to trace in all.
  std::optional<uint64_t> one_in;
  uint64_t most_traces = UINT64_MAX;

  CollectorOptions collector;
  std::map<std::string, std::string> resource = {{"service.name", "inferry"}};

  size_t max_queued_spans = 2048;
  size_t spans_per_export = 512;
  Clock::duration export_delay = std::chrono::seconds(5);

  std::vector<std::string> warnings;  // Of settings that were passed over.
};

}  // namespace inferry

#endif  // SERVER_TELEMETRY_TRACE_OPTIONS_H_
