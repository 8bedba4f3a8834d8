// W3C Trace Context's `traceparent` header. Thread-safe.

#ifndef SERVER_TELEMETRY_TRACEPARENT_H_
#define SERVER_TELEMETRY_TRACEPARENT_H_

#include "absl/strings/string_view.h"

namespace inferry {

// Empty if `text` is not valid. A later version may add fields, which are left
// out.
absl::string_view ValidTraceparent(absl::string_view text);

// These take what that returned. The ids are 32 and 16 hex digits.
absl::string_view TraceIdOf(absl::string_view traceparent);
absl::string_view ParentIdOf(absl::string_view traceparent);
bool IsSampled(absl::string_view traceparent);

}  // namespace inferry

#endif  // SERVER_TELEMETRY_TRACEPARENT_H_
