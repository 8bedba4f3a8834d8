#include "server/protocol/errors.h"

#include "absl/strings/match.h"
#include "engine/base/status.h"

namespace inferry {

absl::Status ToProtocolStatus(const absl::Status& status) {
  // Other limits keep their code, because trying again would not help.
  const bool is_queue_full =
      absl::IsResourceExhausted(status) &&
      absl::StrContains(status.message(), "the queue is full");
  if (is_queue_full || absl::IsFailedPrecondition(status) ||
      absl::IsDeadlineExceeded(status)) {
    return absl::UnavailableError(status.message());
  }
  return status;
}

absl::Status NotOffered(absl::string_view feature, absl::string_view asked) {
  return Unsupported(asked, ": Inferry does not offer ", feature);
}

}  // namespace inferry
