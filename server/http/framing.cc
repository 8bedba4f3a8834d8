#include "server/http/framing.h"

#include <cstdint>
#include <limits>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "boost/beast/http/basic_parser.hpp"
#include "boost/beast/http/status.hpp"

namespace inferry {

namespace http = boost::beast::http;
using boost::beast::error_code;
using Text = boost::beast::string_view;

class RequestParser::Beast : public http::basic_parser<true> {
 public:
  explicit Beast(size_t max_body_bytes) : max_body_bytes_(max_body_bytes) {
    request.headers.reserve(kUsualHeaders);
    header_limit(kMaxHeaderBytes);
    // Some versions lose their own error for a long body.
    body_limit(std::numeric_limits<uint64_t>::max());
  }

  HttpRequest request;
  int version = 0;
  bool discards_body = false;
  std::optional<HttpReply> refusal;

 private:
  static constexpr size_t kUsualHeaders = 8;

  void on_request_impl(http::verb /*verb*/, Text method, Text target,
                       int http_version, error_code& /*error*/) override {
    request.method = std::string(method);
    const size_t mark = target.find('?');
    request.path = std::string(target.substr(0, mark));
    if (mark != Text::npos)
      request.query = std::string(target.substr(mark + 1));
    version = http_version;
  }

  void on_field_impl(http::field /*field*/, Text name, Text value,
                     error_code& error) override {
    if (has_head_) return;  // A trailer.
    // Beast's own limit misses headers that come a line at a time.
    field_bytes_ += name.size() + value.size();
    if (field_bytes_ > kMaxHeaderBytes) {
      error = http::error::header_limit;
      return;
    }
    request.headers.emplace_back(std::string(name), std::string(value));
  }

  void on_header_impl(error_code& error) override {
    has_head_ = true;
    if (request.Header("Transfer-Encoding") && !chunked()) {
      error = http::error::bad_transfer_encoding;
    } else {
      Fits(content_length().value_or(0), error);
    }
  }

  size_t on_body_impl(Text bytes, error_code& error) override {
    if (!Fits(bytes.size(), error)) return 0;
    body_bytes_ += bytes.size();
    if (discards_body) return bytes.size();
    if (request.body.empty())
      request.body.reserve(content_length().value_or(0));
    request.body.append(bytes.data(), bytes.size());
    return bytes.size();
  }

  void on_chunk_header_impl(uint64_t size, Text /*extensions*/,
                            error_code& error) override {
    Fits(size, error);
  }

  size_t on_chunk_body_impl(uint64_t /*remaining*/, Text bytes,
                            error_code& error) override {
    return on_body_impl(bytes, error);
  }

  void on_response_impl(int /*code*/, Text /*reason*/, int /*version*/,
                        error_code& /*error*/) override {}
  void on_body_init_impl(const boost::optional<uint64_t>& /*length*/,
                         error_code& /*error*/) override {}
  void on_finish_impl(error_code& /*error*/) override {}

  bool Fits(uint64_t more, error_code& error) {
    if (more <= max_body_bytes_ - body_bytes_) return true;
    error = http::error::body_limit;
    refusal = ErrorReply(413, absl::StrCat("the body exceeds the limit of ",
                                           max_body_bytes_, " bytes"));
    return false;
  }

  const size_t max_body_bytes_;
  size_t field_bytes_ = 0;
  size_t body_bytes_ = 0;
  bool has_head_ = false;
};

RequestParser::RequestParser(size_t max_body_bytes)
    : beast_(std::make_unique<Beast>(max_body_bytes)) {}

RequestParser::~RequestParser() = default;

size_t RequestParser::Put(absl::string_view bytes) {
  size_t taken = 0;
  error_code error;
  const bool had_head = has_head();
  while (!error && !is_done() && has_head() == had_head &&
         taken < bytes.size()) {
    taken += beast_->put(
        boost::asio::const_buffer(bytes.data() + taken, bytes.size() - taken),
        error);
  }
  if (!error || beast_->refusal) return taken;
  // Beast sets no limit on a chunk's header or on trailers.
  const bool needs_more = error == http::error::need_more;
  if (error == http::error::header_limit ||
      (needs_more && bytes.size() - taken > kMaxHeaderBytes)) {
    beast_->refusal =
        ErrorReply(431, absl::StrCat("the headers exceed the limit of ",
                                     kMaxHeaderBytes, " bytes"));
  } else if (!needs_more) {
    beast_->refusal = ErrorReply(
        400, absl::StrCat("this is not HTTP/1.1: ", error.message()));
  }
  return taken;
}

void RequestParser::DiscardBody() { beast_->discards_body = true; }

std::optional<size_t> RequestParser::body_length() const {
  if (beast_->chunked()) return std::nullopt;
  return beast_->content_length().value_or(0);
}

const std::optional<HttpReply>& RequestParser::refusal() const {
  return beast_->refusal;
}

bool RequestParser::has_head() const { return beast_->is_header_done(); }

bool RequestParser::is_done() const { return beast_->is_done(); }

bool RequestParser::keeps_alive() const { return beast_->keep_alive(); }

bool RequestParser::expects_continue() const {
  return beast_->version > 10 &&
         absl::EqualsIgnoreCase(beast_->request.Header("Expect").value_or(""),
                                "100-continue");
}

HttpRequest& RequestParser::request() { return beast_->request; }

std::string HeadOf(const HttpReply& reply, bool keep_alive) {
  constexpr size_t kUsualPacketBytes = 512;  // With a short body after it.
  const Text reason =
      http::obsolete_reason(static_cast<http::status>(reply.status));
  std::string head;
  head.reserve(kUsualPacketBytes);
  absl::StrAppend(&head, "HTTP/1.1 ", reply.status, " ",
                  absl::string_view(reason.data(), reason.size()),
                  "\r\nConnection: ", keep_alive ? "keep-alive" : "close",
                  "\r\n");
  if (reply.status != kNoContent) {
    absl::StrAppend(&head, "Content-Type: ", reply.content_type,
                    "\r\nContent-Length: ", reply.body.size(), "\r\n");
  }
  for (const auto& [name, value] : reply.headers) {
    absl::StrAppend(&head, name, ": ", value, "\r\n");
  }
  head += "\r\n";
  return head;
}

}  // namespace inferry
