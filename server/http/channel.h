// The bytes of one connection, in the clear or through TLS.

#ifndef SERVER_HTTP_CHANNEL_H_
#define SERVER_HTTP_CHANNEL_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/strings/string_view.h"

struct ssl_ctx_st;
struct ssl_st;

namespace inferry {

// Never blocks. Use it from one thread.
class Channel {
 public:
  // What a step that moved no bytes needs before it is tried again.
  enum class Need : uint8_t { kReadable, kWritable, kNothingHelps };
  struct Step {
    size_t bytes = 0;
    Need need = Need::kNothingHelps;
  };

  // `socket` is non-blocking, and stays its owner's. With `tls`, the first
  // reads shake hands.
  Channel(int socket, ssl_ctx_st* tls);

  Step Read(std::span<char> into);
  // After a step of no bytes, offer the same ones again, and maybe more.
  Step Write(absl::string_view bytes);
  void StopSending();

  // Whether Read has something to tell that the socket no longer shows.
  bool has_pending() const;
  // Whether a client spoke plain HTTP instead of shaking hands. The channel is
  // then in the clear, so that it can be told.
  bool lacks_tls() const { return lacks_tls_; }

 private:
  Need NeedAfter(int result);

  const int socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
  bool is_ended_ = false;
  bool lacks_tls_ = false;
};

}  // namespace inferry

#endif  // SERVER_HTTP_CHANNEL_H_
