#include "server/http/dispatch.h"

#include <string>
#include <utility>

#include "engine/base/status.h"
#include "server/base/text.h"
#include "server/http/compression.h"

namespace inferry {
namespace {

// As JSON, this much takes a fraction of a millisecond to parse.
constexpr size_t kMaxInlineBodyBytes = 32 << 10;

void Handle(HttpRequest& request, bool is_compressed, const HttpRoute& route,
            const Limits& limits, const HttpRespond& respond) {
  const absl::Status status = CatchExceptions([&] {
    if (is_compressed) {
      ASSIGN_OR_RETURN(request.body,
                       Inflate(request.body, limits.http_body_bytes(),
                               request.ticket->memory));
    }
    ServeRoute(route, std::move(request), respond);
    return absl::OkStatus();
  });
  if (status.ok()) return;
  respond(absl::IsOutOfRange(status) ? ErrorReply(413, status.message())
                                     : ErrorReply(status));
}

}  // namespace

void Dispatch(HttpRequest request, const HttpRoute& route, const Limits& limits,
              const Offload& offload, HttpRespond respond) {
  const absl::string_view name =
      request.Header("Content-Encoding").value_or("");
  const std::optional<Coding> coding = CodingNamed(name);
  if (!coding) {
    return respond(ErrorReply(
        415, absl::StrCat("Content-Encoding is ", Quoted(name),
                          ", but must be gzip, deflate or identity")));
  }
  const bool is_compressed =
      coding != Coding::kIdentity && !request.body.empty();
  if (!is_compressed && request.body.size() <= kMaxInlineBodyBytes &&
      (route.takes_long == nullptr || !route.takes_long(request))) {
    return Handle(request, false, route, limits, respond);
  }
  offload([request = std::move(request), is_compressed, &route, &limits,
           since = Clock::now(), respond = std::move(respond)]() mutable {
    const absl::Status waited = CheckWait(request.ticket->caller, since,
                                          Clock::now(), limits.max_queue_time);
    if (!waited.ok()) return respond(ErrorReply(waited));
    Handle(request, is_compressed, route, limits, respond);
  });
}

}  // namespace inferry
