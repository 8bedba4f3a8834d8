#include "server/web/multipart.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/base/status.h"
#include "server/base/text.h"

namespace inferry {
namespace {

constexpr absl::string_view kLineEnd = "\r\n";
constexpr size_t kMaxBoundaryBytes = 200;
constexpr size_t kMaxPartHeadBytes = 8 << 10;

// Takes a header's parameter from `rest`, and the semicolon after it.
std::string TakeParameterValue(absl::string_view& rest) {
  std::string value;
  rest = absl::StripLeadingAsciiWhitespace(rest);
  const bool is_quoted = absl::ConsumePrefix(&rest, "\"");
  for (; is_quoted && !rest.empty() && rest.front() != '"';
       rest.remove_prefix(1)) {
    if (absl::StartsWith(rest, "\\\"")) rest.remove_prefix(1);
    value += rest.front();
  }
  const size_t end = std::min(rest.find(';'), rest.size());
  if (!is_quoted)
    value = std::string(absl::StripAsciiWhitespace(rest.substr(0, end)));
  rest = absl::ClippedSubstr(rest, end + 1);
  return value;
}

// From a header like: form-data; name="a;b"; filename=c
std::optional<std::string> ParameterOf(absl::string_view header,
                                       absl::string_view name) {
  while (!header.empty()) {
    const size_t end = header.find_first_of("=;");
    if (end == absl::string_view::npos) break;
    const absl::string_view key =
        absl::StripAsciiWhitespace(header.substr(0, end));
    const bool has_value = header[end] == '=';
    header.remove_prefix(end + 1);
    if (!has_value) continue;
    std::string value = TakeParameterValue(header);
    if (absl::EqualsIgnoreCase(key, name)) return value;
  }
  return std::nullopt;
}

// Nothing for a file that was not chosen.
absl::StatusOr<std::optional<FormPart>> ReadPart(absl::string_view text) {
  // It starts with the end of its boundary's line.
  const size_t head_end = text.substr(0, kMaxPartHeadBytes).find("\r\n\r\n");
  if (head_end == absl::string_view::npos)
    return Invalid("its headers must end in a blank line, within ",
                   kMaxPartHeadBytes, " bytes");
  FormPart part = {.content = text.substr(head_end + 2 * kLineEnd.size())};
  for (const absl::string_view line :
       absl::StrSplit(text.substr(0, head_end), kLineEnd)) {
    auto [key, value] = std::pair<absl::string_view, absl::string_view>(
        absl::StrSplit(line, absl::MaxSplits(':', 1)));
    value = absl::StripAsciiWhitespace(value);
    if (absl::EqualsIgnoreCase(key, "Content-Disposition")) {
      part.name = ParameterOf(value, "name").value_or("");
      const std::optional<std::string> file = ParameterOf(value, "filename");
      if (file == "" && part.content.empty()) return std::nullopt;
      part.is_file |= file || ParameterOf(value, "filename*");
    } else if (absl::EqualsIgnoreCase(key, "Content-Type")) {
      part.is_file |=
          absl::StartsWithIgnoreCase(value, "image/") ||
          absl::StartsWithIgnoreCase(value, "application/octet-stream");
    } else if (absl::EqualsIgnoreCase(key, "Content-Transfer-Encoding") &&
               !absl::EqualsIgnoreCase(value, "binary") &&
               !absl::EndsWithIgnoreCase(value, "bit")) {
      return Invalid("Content-Transfer-Encoding is ", Quoted(value),
                     ", but must be binary");
    }
  }
  return part;
}

// Where the next boundary's line starts. `delimiter` is a line's end, two
// hyphens and the boundary.
std::optional<size_t> FindDelimiter(absl::string_view text,
                                    absl::string_view delimiter) {
  for (size_t from = 0; from < text.size();) {
    const auto* const found =
        static_cast<const char*>(memmem(text.data() + from, text.size() - from,
                                        delimiter.data(), delimiter.size()));
    if (found == nullptr) break;
    const size_t place = found - text.data();
    from = place + delimiter.size();
    const absl::string_view after = text.substr(from);
    if (absl::StartsWith(after, "--") ||
        (!after.empty() && absl::ascii_isspace(after.front())))
      return place;
  }
  return std::nullopt;
}

}  // namespace

bool IsMultipart(absl::string_view content_type) {
  return absl::StartsWithIgnoreCase(content_type, "multipart/");
}

absl::StatusOr<std::vector<FormPart>> SplitForm(absl::string_view content_type,
                                                absl::string_view body) {
  const std::string boundary =
      ParameterOf(content_type, "boundary").value_or("");
  if (boundary.empty() || boundary.size() > kMaxBoundaryBytes) {
    return Invalid("Content-Type is multipart, but has no boundary of 1 to ",
                   kMaxBoundaryBytes,
                   " bytes; let your HTTP library set that header");
  }
  const std::string delimiter = absl::StrCat(kLineEnd, "--", boundary);
  const auto unended = [] {
    return Invalid(
        "the form lacks its last boundary; it is cut short, or its "
        "lines do not end in CRLF");
  };
  if (!absl::ConsumePrefix(&body, delimiter.substr(kLineEnd.size()))) {
    const std::optional<size_t> first = FindDelimiter(body, delimiter);
    if (!first) return unended();
    body.remove_prefix(*first + delimiter.size());
  }
  std::vector<FormPart> parts;
  for (size_t count = 0; !absl::StartsWith(body, "--"); ++count) {
    if (count == kMostFormParts)
      return Invalid("a form may have ", kMostFormParts, " parts");
    const std::optional<size_t> end = FindDelimiter(body, delimiter);
    if (!end) return unended();
    ASSIGN_OR_RETURN(std::optional<FormPart> part,
                     Annotate(ReadPart(body.substr(0, *end)),
                              absl::StrCat("part ", count, " of the form")));
    if (part) parts.push_back(*std::move(part));
    body.remove_prefix(*end + delimiter.size());
  }
  return parts;
}

}  // namespace inferry
