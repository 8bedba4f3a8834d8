// Reads the settings for traces. As OpenTelemetry asks, a bad one is a warning,
// and its default stays.

#ifndef SERVER_FLAGS_TRACE_SETTINGS_H_
#define SERVER_FLAGS_TRACE_SETTINGS_H_

#include <string>
#include <vector>

#include "server/telemetry/trace_options.h"

namespace inferry {

// From the OTEL_* variables, and then from each value of Triton's
// --trace-config. Call it before there are threads.
TraceOptions ReadTraceSettings(const std::vector<std::string>& trace_config);

}  // namespace inferry

#endif  // SERVER_FLAGS_TRACE_SETTINGS_H_
