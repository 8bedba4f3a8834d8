#include "server/telemetry/traceparent.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace inferry {

absl::string_view ValidTraceparent(absl::string_view text) {
  constexpr absl::string_view kZeros =
      "00-00000000000000000000000000000000-0000000000000000-00";
  const absl::string_view known = text.substr(0, kZeros.size());
  const bool has_form =
      std::ranges::equal(known, kZeros, [](char c, char form) {
        return form == '-' ? c == '-'
                           : absl::ascii_isxdigit(c) && !absl::ascii_isupper(c);
      });
  if (!has_form) return {};
  const absl::string_view version = text.substr(0, 2);
  const bool ends_well =
      text == known || (version != "00" && text[known.size()] == '-');
  const bool is_valid = ends_well && version != "ff" &&
                        TraceIdOf(known) != TraceIdOf(kZeros) &&
                        ParentIdOf(known) != ParentIdOf(kZeros);
  return is_valid ? known : absl::string_view();
}

absl::string_view TraceIdOf(absl::string_view traceparent) {
  return traceparent.substr(3, 32);
}

absl::string_view ParentIdOf(absl::string_view traceparent) {
  return traceparent.substr(36, 16);
}

// The lowest bit of the flags.
bool IsSampled(absl::string_view traceparent) {
  return absl::StrContains("13579bdf", traceparent.back());
}

}  // namespace inferry
