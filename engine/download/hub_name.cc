#include "engine/download/hub_name.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

constexpr absl::string_view kScheme = "hf://";

// The cache joins the owner and the name with "--".
bool IsName(absl::string_view part) {
  return IsPlainPath(part) && !absl::StrContains(part, "--") &&
         std::ranges::all_of(part, [](char c) {
           return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
         });
}

}  // namespace

bool IsHubAddress(absl::string_view path) {
  return absl::StartsWithIgnoreCase(path, kScheme);
}

bool IsPlainPath(absl::string_view path) {
  const std::vector<absl::string_view> parts = absl::StrSplit(path, '/');
  return std::ranges::none_of(path, absl::ascii_iscntrl) &&
         std::ranges::none_of(parts, [](absl::string_view part) {
           return part.empty() || part == "." || part == "..";
         });
}

absl::StatusOr<HubName> HubName::Parse(absl::string_view address) {
  const absl::string_view rest =
      absl::StripSuffix(absl::ClippedSubstr(address, kScheme.size()), "/");
  const size_t at = rest.find('@');
  const std::pair<std::string, std::string> halves =
      absl::StrSplit(rest.substr(0, at), absl::MaxSplits('/', 1));
  HubName parsed = {halves.first, halves.second};
  if (at != absl::string_view::npos)
    parsed.revision = std::string(rest.substr(at + 1));
  if (IsHubAddress(address) && IsName(parsed.owner) && IsName(parsed.name) &&
      IsPlainPath(parsed.revision))
    return parsed;
  return Invalid(address,
                 " must be hf://OWNER/NAME or hf://OWNER/NAME@REVISION, like "
                 "hf://sentence-transformers/all-MiniLM-L6-v2");
}

}  // namespace inferry
