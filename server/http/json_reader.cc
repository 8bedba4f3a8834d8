#include "server/http/json_reader.h"

#include <charconv>
#include <cstdint>

#include "absl/strings/match.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

void AppendUtf8(int code_point, std::string& out) {
  const int more =
      (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
  const int lead = more == 0 ? 0 : 0xFF80 >> more;
  out += static_cast<char>(lead | code_point >> (6 * more));
  for (int i = more - 1; i >= 0; --i) {
    out += static_cast<char>(0x80 | (code_point >> (6 * i) & 0x3F));
  }
}

bool IsHighSurrogate(int unit) { return unit >= 0xD800 && unit < 0xDC00; }
bool IsLowSurrogate(int unit) { return unit >= 0xDC00 && unit < 0xE000; }

}  // namespace

char JsonReader::Peek() {
  for (; at_ < text_.size(); ++at_) {
    const char next = text_[at_];
    if (next != ' ' && next != '\n' && next != '\r' && next != '\t')
      return next;
  }
  return 0;
}

absl::Status JsonReader::Object(
    absl::FunctionRef<absl::Status(const std::string& key)> member) {
  return List('{', '}', [&] {
    ASSIGN_OR_RETURN(const std::string key, String());
    if (!Consume(':')) return Expected("':'");
    return Peek() == 'n' ? Word().status() : member(key);
  });
}

absl::Status JsonReader::Array(absl::FunctionRef<absl::Status()> element) {
  return List('[', ']', element);
}

absl::StatusOr<std::string> JsonReader::String() {
  if (!Consume('"')) return Expected("a string");
  std::string text;
  while (at_ < text_.size() && static_cast<uint8_t>(text_[at_]) >= ' ') {
    const char next = text_[at_++];
    if (next == '"') return text;
    if (next == '\\') {
      RETURN_IF_ERROR(ReadEscape(text));
    } else {
      text += next;
    }
  }
  return Expected("the end of a string");
}

absl::StatusOr<absl::string_view> JsonReader::Word() {
  Peek();
  const size_t begin = at_;
  if (SkipNumber()) return text_.substr(begin, at_ - begin);
  at_ = begin;
  for (const absl::string_view word :
       {"true", "false", "null", "NaN", "Infinity", "-Infinity"}) {
    if (!absl::StartsWith(text_.substr(at_), word)) continue;
    at_ += word.size();
    return word;
  }
  return Expected("a number, true or false");
}

absl::Status JsonReader::Skip() {
  switch (Peek()) {
    case '{':
      return Object([this](const std::string& /*key*/) { return Skip(); });
    case '[':
      return Array([this] { return Skip(); });
    case '"':
      return String().status();
    default:
      return Word().status();
  }
}

absl::Status JsonReader::End() {
  Peek();
  return at_ == text_.size() ? absl::OkStatus() : Expected("the end");
}

absl::Status JsonReader::Expected(absl::string_view what) const {
  return Invalid("expected ", what, " at byte ", at_, " of the JSON");
}

bool JsonReader::Consume(char symbol) {
  if (Peek() != symbol) return false;
  ++at_;
  return true;
}

absl::Status JsonReader::List(char open, char close,
                              absl::FunctionRef<absl::Status()> item) {
  if (!Consume(open)) return Expected(open == '[' ? "an array" : "an object");
  if (++depth_ > kMaxJsonDepth) {
    return Invalid("the JSON nests more than ", kMaxJsonDepth, " deep");
  }
  if (!Consume(close)) {
    do {
      RETURN_IF_ERROR(item());
    } while (Consume(','));
    if (!Consume(close)) {
      return Expected(open == '[' ? "',' or ']'" : "',' or '}'");
    }
  }
  --depth_;
  return absl::OkStatus();
}

absl::Status JsonReader::ReadEscape(std::string& out) {
  constexpr absl::string_view kLetters = "\"\\/bfnrt";
  constexpr absl::string_view kMeanings = "\"\\/\b\f\n\r\t";
  const size_t letter = kLetters.find(at_ < text_.size() ? text_[at_] : '\0');
  if (letter != absl::string_view::npos) {
    ++at_;
    out += kMeanings[letter];
    return absl::OkStatus();
  }
  --at_;
  int code_point = ReadCodeUnit();
  if (code_point < 0 || IsLowSurrogate(code_point)) {
    return Expected("a valid escape");
  }
  if (IsHighSurrogate(code_point)) {
    const int low = ReadCodeUnit();
    if (!IsLowSurrogate(low)) return Expected("the second half of a pair");
    code_point = 0x10000 + ((code_point & 0x3FF) << 10) + (low & 0x3FF);
  }
  AppendUtf8(code_point, out);
  return absl::OkStatus();
}

int JsonReader::ReadCodeUnit() {
  constexpr size_t kLength = 6;
  const absl::string_view escape = text_.substr(at_, kLength);
  if (escape.size() < kLength || !absl::StartsWith(escape, "\\u")) return -1;
  uint16_t unit = 0;
  const char* end = escape.data() + kLength;
  if (std::from_chars(escape.data() + 2, end, unit, 16).ptr != end) return -1;
  at_ += kLength;
  return unit;
}

bool JsonReader::SkipNumber() {
  const auto skip = [this](char symbol) {
    const bool found = at_ < text_.size() && text_[at_] == symbol;
    at_ += found;
    return found;
  };
  const auto skip_digits = [this] {
    const size_t begin = at_;
    size_t end = begin;
    while (end < text_.size() && text_[end] >= '0' && text_[end] <= '9') ++end;
    at_ = end;
    return end > begin;
  };
  skip('-');
  if (!skip('0') && !skip_digits()) return false;
  if (skip('.') && !skip_digits()) return false;
  if (!skip('e') && !skip('E')) return true;
  if (!skip('+')) skip('-');
  return skip_digits();
}

}  // namespace inferry
