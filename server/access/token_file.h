// The bearer tokens in one file, as it changes.

#ifndef SERVER_ACCESS_TOKEN_FILE_H_
#define SERVER_ACCESS_TOKEN_FILE_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/access/standing_warning.h"
#include "server/base/clock.h"

namespace inferry {

// Thread-safe, but call Refresh from one thread at a time.
class TokenFile {
 public:
  // Digests are all as long, so comparing them does not show a token's length.
  using Digest = std::array<unsigned char, 32>;

  static constexpr std::chrono::milliseconds kRefreshPause{250};

  static Digest DigestOf(absl::string_view token);

  // Each line is a token, blank, or a comment that starts with #. It is an
  // error if one is none of these, or if there is no token.
  static absl::StatusOr<std::unique_ptr<TokenFile>> Open(std::string path);

  // Its time tells nothing of the tokens.
  bool Has(const Digest& digest) const;
  // Grows whenever the tokens change.
  uint64_t revision() const { return revision_; }

  // Call it every kRefreshPause. A file that has given no token for two seconds
  // admits nobody; a shorter gap may be a rewrite. One with a bad line can
  // revoke tokens, but adds none.
  void Refresh(Clock::time_point now);

 private:
  using Digests = std::vector<Digest>;  // Sorted.

  struct Reading {
    Digests tokens;
    absl::Status fault;  // Never quotes the file.
  };

  explicit TokenFile(std::string path) : path_(std::move(path)) {}

  Reading Read() const;
  // Whether that changed anything.
  bool Set(Digests tokens);

  const std::string path_;
  mutable std::mutex mutex_;  // Refresh writes under it, and reads without.
  Digests tokens_;
  std::atomic<uint64_t> revision_ = 0;
  std::optional<Clock::time_point> empty_since_;
  StandingWarning warning_;
};

}  // namespace inferry

#endif  // SERVER_ACCESS_TOKEN_FILE_H_
