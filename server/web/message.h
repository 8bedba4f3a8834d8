// HTTP's requests and replies. Plain values; the functions are thread-safe.

#ifndef SERVER_WEB_MESSAGE_H_
#define SERVER_WEB_MESSAGE_H_

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/base/ticket.h"

namespace inferry {

class JsonWriter;

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  // The first header of that name, in any case.
  std::optional<absl::string_view> Header(absl::string_view name) const;

  std::string method;
  // The two halves of the target, still percent-encoded.
  std::string path;
  std::string query;
  // What its route's pattern finds in the path, decoded: most often a model.
  std::string name;
  std::string version;
  HttpHeaders headers;
  std::string body;  // A handler gets it inflated.
  TicketPtr ticket;
};

// The status of a reply that has no body, not even an empty one.
inline constexpr int kNoContent = 204;

struct HttpReply {
  int status = 200;
  std::string body;
  const char* content_type = "application/json";
  HttpHeaders headers;
  absl::Status fault;  // For the log and the metrics.
  std::string error;   // What the body says, if it is an ErrorReply.
};

using HttpRespond = std::function<void(HttpReply)>;
// Calls `respond` exactly once, at once or later, on any thread. It must not
// wait, nor throw once it has passed `respond` on.
using HttpHandler = std::function<void(HttpRequest, const HttpRespond&)>;

// {"error": "..."}
HttpReply ErrorReply(int status, absl::string_view message);
HttpReply ErrorReply(const absl::Status& error);

// The JSON object whose members `write` gives, or else its error.
HttpReply ObjectReply(absl::FunctionRef<absl::Status(JsonWriter&)> write);

// The query's names and values, decoded.
std::vector<std::pair<std::string, std::string>> QueryOf(
    const HttpRequest& request);

// From the header grpc-timeout, since HTTP has none of its own for that.
absl::StatusOr<Clock::time_point> DeadlineOf(const HttpRequest& request,
                                             Clock::time_point now);

}  // namespace inferry

#endif  // SERVER_WEB_MESSAGE_H_
