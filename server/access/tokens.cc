#include "server/access/tokens.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

constexpr absl::string_view kScheme = "Bearer ";

absl::StatusOr<std::unique_ptr<TokenFile>> OpenIfNamed(
    const std::string& path) {
  if (path.empty()) return nullptr;
  return TokenFile::Open(path);
}

}  // namespace

absl::StatusOr<Tokens> Tokens::Open(const std::string& user_file,
                                    const std::string& admin_file) {
  Tokens tokens;
  ASSIGN_OR_RETURN(tokens.users_,
                   Annotate(OpenIfNamed(user_file), "--token-file"));
  ASSIGN_OR_RETURN(tokens.admins_,
                   Annotate(OpenIfNamed(admin_file), "--admin-token-file"));
  return tokens;
}

Tokens::Roles Tokens::RolesOf(absl::string_view authorization) const {
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) return {};
  const TokenFile::Digest digest = TokenFile::DigestOf(
      absl::StripAsciiWhitespace(authorization.substr(kScheme.size())));
  return {.digest = digest,
          .is_user = users_ != nullptr && users_->Has(digest),
          .is_admin = admins_ != nullptr && admins_->Has(digest)};
}

absl::Status Tokens::Check(Access access,
                           absl::string_view authorization) const {
  const bool is_open =
      users_ == nullptr && (access == Access::kUser || admins_ == nullptr);
  if (IsForAnyone(access) || is_open) return absl::OkStatus();
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) {
    return absl::UnauthenticatedError(
        "this call needs a token, as `authorization: Bearer TOKEN`");
  }
  const auto [digest, is_user, is_admin] = RolesOf(authorization);
  if (is_admin || (is_user && access == Access::kUser)) return absl::OkStatus();
  if (!is_user) return absl::UnauthenticatedError("the token is not valid");
  return absl::PermissionDeniedError(
      "loading and unloading need a token from the server's "
      "--admin-token-file");
}

bool Tokens::IsValid(absl::string_view authorization) const {
  const auto [digest, is_user, is_admin] = RolesOf(authorization);
  return is_user || is_admin;
}

std::string Tokens::Identify(absl::string_view authorization) const {
  const auto [digest, is_user, is_admin] = RolesOf(authorization);
  return is_user || is_admin ? std::string(digest.begin(), digest.end()) : "";
}

uint64_t Tokens::revision() const {
  return (users_ == nullptr ? 0 : users_->revision()) +
         (admins_ == nullptr ? 0 : admins_->revision());
}

void Tokens::Refresh(Clock::time_point now) {
  if (users_ != nullptr) users_->Refresh(now);
  if (admins_ != nullptr) admins_->Refresh(now);
}

}  // namespace inferry
