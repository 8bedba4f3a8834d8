// HTTP's gzip and deflate codings. Thread-safe.

#ifndef SERVER_HTTP_COMPRESSION_H_
#define SERVER_HTTP_COMPRESSION_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/base/memory_budget.h"
#include "server/web/message.h"

namespace inferry {

enum class Coding : uint8_t { kIdentity, kGzip, kDeflate };

// From a Content-Encoding header. Unset for one that we cannot read.
std::optional<Coding> CodingNamed(absl::string_view name);
// The one that an Accept-Encoding header likes best.
Coding PreferredCoding(absl::string_view accepted);

// Reads either coding. Gives OutOfRange as soon as the result passes `limit`,
// and the refusal of `memory` as soon as that cannot hold it.
absl::StatusOr<std::string> Inflate(absl::string_view data, size_t limit,
                                    MemoryCharge& memory);
bool IsWorthCompressing(Coding coding, const HttpReply& reply);
// Compresses the body, which is under 4 GiB, and adds the headers that say so.
// If that fails, it leaves `reply` as it was. `coding` is not kIdentity.
void Compress(Coding coding, HttpReply& reply);

}  // namespace inferry

#endif  // SERVER_HTTP_COMPRESSION_H_
