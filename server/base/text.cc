#include "server/base/text.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "boost/algorithm/hex.hpp"
#include "boost/locale/encoding_utf.hpp"

namespace inferry {
namespace {

constexpr size_t kMaxQuotedBytes = 200;

std::string Shortened(absl::string_view text, size_t max_bytes) {
  constexpr absl::string_view kEllipsis = "...";
  if (text.size() <= max_bytes) return ValidUtf8(text);
  return absl::StrCat(ValidUtf8(text.substr(0, max_bytes - kEllipsis.size())),
                      kEllipsis);
}

}  // namespace

std::string ValidUtf8(absl::string_view text) {
  return boost::locale::conv::utf_to_utf<char>(text.data(),
                                               text.data() + text.size());
}

std::string ErrorText(const absl::Status& status) {
  return Shortened(status.message(), kMaxErrorBytes);
}

std::string Quoted(absl::string_view name) {
  return absl::StrCat(
      "'", absl::Utf8SafeCEscape(Shortened(name, kMaxQuotedBytes)), "'");
}

std::string PercentDecoded(absl::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '%' && i + 2 < text.size() &&
        absl::ascii_isxdigit(text[i + 1]) &&
        absl::ascii_isxdigit(text[i + 2])) {
      decoded += boost::algorithm::unhex(std::string(text.substr(i + 1, 2)));
      i += 2;
    } else {
      decoded += text[i];
    }
  }
  return decoded;
}

}  // namespace inferry
