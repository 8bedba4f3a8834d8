#include "server/base/overload.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "engine/base/ledger.h"

namespace inferry {
namespace {

using std::chrono::milliseconds;

constexpr absl::string_view kPayloadName = "inferry.Overload";
constexpr milliseconds kLongestHint = std::chrono::minutes(1);

// The payload never leaves the process.
using Packed = std::array<int32_t, 2>;
using Bytes = std::array<char, sizeof(Packed)>;

}  // namespace

const char* NameOf(Overload::Reason reason) {
  switch (reason) {
    case Overload::kDeadline:
      return "deadline";
    case Overload::kQueueTime:
      return "queue_time";
    case Overload::kQueueSize:
    case Overload::kStatedQueueSize:
      return "queue_size";
    case Overload::kMemory:
      return "memory";
    case Overload::kCalls:
      break;
  }
  return "calls";
}

absl::Status Overloaded(Overload::Reason reason, absl::string_view cause,
                        Clock::duration retry_after) {
  const auto hint = static_cast<int32_t>(
      std::clamp(std::chrono::ceil<milliseconds>(retry_after), milliseconds(1),
                 kLongestHint)
          .count());
  absl::Status status = absl::ResourceExhaustedError(
      absl::StrCat(cause, "; try again in ", hint, " ms"));
  const auto bytes = std::bit_cast<Bytes>(Packed{reason, hint});
  status.SetPayload(kPayloadName,
                    absl::Cord(absl::string_view(bytes.data(), bytes.size())));
  return status;
}

std::optional<Overload> OverloadOf(const absl::Status& status) {
  if (const auto hint = MemoryRetryTime(status))
    return Overload{Overload::kMemory, *hint};
  const auto payload = status.GetPayload(kPayloadName);
  if (!payload) return std::nullopt;
  Bytes bytes = {};
  std::string(*payload).copy(bytes.data(), bytes.size());
  const auto [reason, hint] = std::bit_cast<Packed>(bytes);
  return Overload{static_cast<Overload::Reason>(reason), milliseconds(hint)};
}

}  // namespace inferry
