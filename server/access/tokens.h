// Who may make which calls, by bearer token.

#ifndef SERVER_ACCESS_TOKENS_H_
#define SERVER_ACCESS_TOKENS_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/access/access.h"
#include "server/access/token_file.h"

namespace inferry {

// Thread-safe, but call Refresh from one thread at a time.
class Tokens {
 public:
  // With no `user_file`, anyone is a user; with neither, anyone is an
  // administrator too.
  static absl::StatusOr<Tokens> Open(const std::string& user_file,
                                     const std::string& admin_file);

  // Unauthenticated or PermissionDenied, unless the `authorization` header
  // gives that access. Its time tells nothing of the tokens.
  absl::Status Check(Access access, absl::string_view authorization) const;
  // Whether that header holds a token of either file, needed or not.
  bool IsValid(absl::string_view authorization) const;
  // The digest of that token, or else empty.
  std::string Identify(absl::string_view authorization) const;

  // Whether every call that is no probe needs a token.
  bool guards_users() const { return users_ != nullptr; }
  // Grows whenever Check's answers may have changed. 0 if there are no files.
  uint64_t revision() const;

  // As TokenFile::Refresh.
  void Refresh(Clock::time_point now);

 private:
  struct Roles {
    TokenFile::Digest digest = {};
    bool is_user = false;
    bool is_admin = false;
  };

  Roles RolesOf(absl::string_view authorization) const;

  // Either may be null.
  std::unique_ptr<TokenFile> users_;
  std::unique_ptr<TokenFile> admins_;
};

}  // namespace inferry

#endif  // SERVER_ACCESS_TOKENS_H_
