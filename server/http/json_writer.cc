#include "server/http/json_writer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "server/base/text.h"

namespace inferry {

JsonWriter& JsonWriter::Key(absl::string_view name) {
  String(name);
  text_ += ':';
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::String(absl::string_view text) {
  std::string valid;
  if (!std::ranges::all_of(text, absl::ascii_isascii)) {
    valid = ValidUtf8(text);
    text = valid;
  }
  Word("\"");
  for (const unsigned char byte : text) {
    if (byte == '\n') {
      text_ += "\\n";
    } else if (byte < ' ') {
      absl::StrAppend(&text_, "\\u", absl::Hex(byte, absl::kZeroPad4));
    } else {
      if (byte == '"' || byte == '\\') text_ += '\\';
      text_ += static_cast<char>(byte);
    }
  }
  return Close('"');
}

JsonWriter& JsonWriter::Word(absl::string_view word) {
  if (needs_comma_) text_ += ',';
  text_.append(word.data(), word.size());
  needs_comma_ = true;
  return *this;
}

JsonWriter& JsonWriter::Open(char bracket) {
  Word(absl::string_view(&bracket, 1));
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::Close(char bracket) {
  text_ += bracket;
  needs_comma_ = true;
  return *this;
}

}  // namespace inferry
