// The server's certificate and key, and whom it trusts.

#ifndef SERVER_ACCESS_TLS_H_
#define SERVER_ACCESS_TLS_H_

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "server/access/standing_warning.h"
#include "server/base/clock.h"

struct ssl_ctx_st;

namespace inferry {

// Paths of PEM files.
struct TlsFiles {
  std::string certificate;  // With its chain.
  std::string key;
  std::string client_ca;  // If set, a client needs a certificate from it.
};

// The files' contents, which are known to fit together. Immutable.
struct TlsIdentity {
  std::string certificate;
  std::string key;
  std::string client_ca;
  std::shared_ptr<ssl_ctx_st> context;  // For OpenSSL's connections.
  // The file of authorities is gone, so no new connection may be served.
  bool admits_nobody = false;
};

// An identity that follows its files. Get is thread-safe. Call Refresh from one
// thread at a time.
class WatchedTls {
 public:
  using IdentityPtr = std::shared_ptr<const TlsIdentity>;

  // Null if `files` has no certificate.
  static absl::StatusOr<std::unique_ptr<WatchedTls>> Open(TlsFiles files);

  IdentityPtr Get() const;

  // A pair that is missing or wrong leaves the old one in force. Authorities do
  // so for two seconds, and then admit nobody. Each fault is logged once.
  void Refresh(Clock::time_point now);

 private:
  explicit WatchedTls(TlsFiles files) : files_(std::move(files)) {}

  // Each puts its files' contents in force, if they are sound.
  absl::Status RenewPair();
  absl::Status RenewAuthorities();
  void Set(TlsIdentity identity);

  const TlsFiles files_;
  StandingWarning pair_warning_;
  StandingWarning authorities_warning_;
  std::optional<Clock::time_point> without_authorities_since_;
  mutable std::mutex mutex_;
  IdentityPtr identity_;
};

}  // namespace inferry

#endif  // SERVER_ACCESS_TLS_H_
