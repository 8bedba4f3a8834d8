#include "engine/import/python_literal.h"

#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "engine/base/status.h"
#include "engine/base/text_file.h"
#include "engine/model/labels.h"

namespace inferry {
namespace {

bool Consume(absl::string_view& text, absl::string_view token) {
  text = absl::StripLeadingAsciiWhitespace(text);
  return absl::ConsumePrefix(&text, token);
}

// The rest of a string whose opening `quote` has been read.
absl::StatusOr<std::string> ReadQuoted(absl::string_view& text,
                                       absl::string_view quote) {
  std::string escaped;
  while (!absl::ConsumePrefix(&text, quote)) {
    if (text.empty()) return Invalid("a name has no closing quote");
    // To Python this is a code point, and to C a byte.
    if (absl::ConsumePrefix(&text, "\\x")) {
      escaped += "\\u00";
      continue;
    }
    const absl::string_view next = text.substr(0, text[0] == '\\' ? 2 : 1);
    absl::StrAppend(&escaped, next);
    text.remove_prefix(next.size());
  }
  std::string name;
  if (!absl::CUnescape(escaped, &name) || !IsUtf8(name))
    return Invalid("a name is not UTF-8");
  return name;
}

// A string or a bare number.
absl::StatusOr<std::string> ReadItem(absl::string_view& text) {
  for (const char* quote : {"'", "\""}) {
    if (Consume(text, quote)) return ReadQuoted(text, quote);
  }
  const absl::string_view digits =
      text.substr(0, text.find_first_not_of("0123456789"));
  if (digits.empty()) return Invalid("expected a quoted name");
  text.remove_prefix(digits.size());
  return std::string(digits);
}

// A string's contents, or else the text up to the comma or bracket that ends
// the value. Nothing recurses, so any depth is safe.
absl::StatusOr<std::string> ReadValue(absl::string_view& text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  if (absl::StartsWith(text, "'") || absl::StartsWith(text, "\""))
    return ReadItem(text);
  const absl::string_view start = text;
  for (size_t depth = 0; !text.empty();) {
    const char next = text[0];
    if (next == '\'' || next == '"') {
      RETURN_IF_ERROR(ReadItem(text).status());
      continue;
    }
    const bool closes = absl::StrContains(")]}", next);
    if (depth == 0 && (closes || next == ','))
      return std::string(start.substr(0, start.size() - text.size()));
    if (closes) --depth;
    if (absl::StrContains("([{", next)) ++depth;
    text.remove_prefix(1);
  }
  return Invalid("a value has no end");
}

}  // namespace

absl::StatusOr<std::map<std::string, std::string>> ParsePythonDict(
    absl::string_view text) {
  if (!Consume(text, "{")) return Invalid("expected a dict");
  std::map<std::string, std::string> entries;
  while (!Consume(text, "}")) {
    ASSIGN_OR_RETURN(const std::string key, ReadItem(text));
    if (!Consume(text, ":")) return Invalid("expected a colon after a key");
    ASSIGN_OR_RETURN(entries[key], ReadValue(text));
    Consume(text, ",");
  }
  return entries;
}

absl::StatusOr<std::vector<std::string>> ParsePythonNames(
    absl::string_view text) {
  const bool is_dict = Consume(text, "{");
  if (!is_dict && !Consume(text, "["))
    return Invalid("expected a dict or a list");
  std::map<size_t, std::string> name_of_id;
  while (!Consume(text, is_dict ? "}" : "]")) {
    size_t id = name_of_id.size();
    if (is_dict) {
      ASSIGN_OR_RETURN(const std::string key, ReadItem(text));
      if (!absl::SimpleAtoi(key, &id) || !Consume(text, ":"))
        return Invalid("expected a class id");
    }
    if (id >= kMaxLabels) return Invalid("more than ", kMaxLabels, " names");
    ASSIGN_OR_RETURN(name_of_id[id], ReadItem(text));
    Consume(text, ",");
  }
  std::vector<std::string> names;
  for (auto& [id, name] : name_of_id) {
    if (id != names.size())
      return Invalid("class ", names.size(), " has no name");
    names.push_back(std::move(name));
  }
  return names;
}

}  // namespace inferry
