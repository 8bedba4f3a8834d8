// HTTP/1.1 on the wire: from bytes to a request, and from a reply to its head.

#ifndef SERVER_HTTP_FRAMING_H_
#define SERVER_HTTP_FRAMING_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "server/web/message.h"

namespace inferry {

inline constexpr size_t kMaxHeaderBytes = 8 << 10;

// Parses one request as its bytes come. Use it from one thread.
class RequestParser {
 public:
  explicit RequestParser(size_t max_body_bytes);
  ~RequestParser();

  // Returns how many it took. Offer the rest again, with what follows them. It
  // stops where the head ends, so that a request can be refused without its
  // body.
  size_t Put(absl::string_view bytes);
  // From now on, the body is passed over.
  void DiscardBody();

  // Set once the bytes cannot be a request, or pass a limit.
  const std::optional<HttpReply>& refusal() const;
  bool has_head() const;
  bool is_done() const;
  // These need has_head().
  bool keeps_alive() const;
  bool expects_continue() const;
  std::optional<size_t> body_length() const;  // Unknown if it is chunked.

  // As far as it has come.
  HttpRequest& request();

 private:
  class Beast;

  std::unique_ptr<Beast> beast_;
};

// The status line and headers, up to the body.
std::string HeadOf(const HttpReply& reply, bool keep_alive);

}  // namespace inferry

#endif  // SERVER_HTTP_FRAMING_H_
