#include "engine/model/labels.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/base/text_file.h"

namespace inferry {
namespace {

constexpr uint64_t kMaxFileBytes = 16 << 20;

}  // namespace

absl::StatusOr<std::vector<std::string>> ParseLabels(absl::string_view bytes) {
  ASSIGN_OR_RETURN(const std::string text, DecodeText(bytes));
  const std::string lines = absl::StrReplaceAll(
      absl::StripTrailingAsciiWhitespace(text), {{"\r\n", "\n"}, {"\r", "\n"}});
  if (lines.empty()) return Invalid("no labels; put one on each line");
  std::vector<std::string> labels;
  for (const absl::string_view line : absl::StrSplit(lines, '\n')) {
    if (!IsUtf8(line) || absl::StrContains(line, '\0')) {
      return Invalid("line ", labels.size() + 1,
                     " is not UTF-8; save the file as UTF-8");
    }
    if (labels.size() == kMaxLabels) {
      return Invalid("more than ", kMaxLabels, " labels");
    }
    labels.emplace_back(absl::StripAsciiWhitespace(line));
  }
  return labels;
}

absl::StatusOr<std::vector<std::string>> ReadLabels(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxFileBytes));
  return Annotate(ParseLabels(text), path);
}

}  // namespace inferry
