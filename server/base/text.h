// Text that comes from clients or goes to them. Thread-safe.

#ifndef SERVER_BASE_TEXT_H_
#define SERVER_BASE_TEXT_H_

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace inferry {

// gRPC may triple a message as it escapes it, and clients drop one past 8 KiB.
inline constexpr size_t kMaxErrorBytes = 2000;

// `text` without the bytes that are not UTF-8, which clients cannot parse.
std::string ValidUtf8(absl::string_view text);

// The status's message as valid UTF-8, cut to kMaxErrorBytes.
std::string ErrorText(const absl::Status& status);

// A name from a request in quotes, escaped, and cut short enough to leave room
// for the rest of a message.
std::string Quoted(absl::string_view name);

// With each %XX as its byte. A stray % stays.
std::string PercentDecoded(absl::string_view text);

}  // namespace inferry

#endif  // SERVER_BASE_TEXT_H_
