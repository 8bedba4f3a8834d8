#include "engine/base/text_file.h"

#include <rapidjson/encodedstream.h>
#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/stringbuffer.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "engine/base/file.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

// Unlike ReadFile, it takes a pipe.
absl::StatusOr<std::string> ReadToEnd(const std::string& path) {
  constexpr uint64_t kMaxBytes = uint64_t{2} << 30;
  std::error_code ignored;
  if (!std::filesystem::is_other(path, ignored))
    return ReadFile(path, kMaxBytes);
  std::ifstream pipe(path, std::ios::binary);
  std::string bytes;
  std::array<char, 1 << 14> part;
  while (pipe && bytes.size() <= kMaxBytes) {
    pipe.read(part.data(), part.size());
    bytes.append(part.data(), pipe.gcount());
  }
  if (pipe.eof()) return bytes;
  return Invalid(path, " cannot be read, or has more than ", kMaxBytes,
                 " bytes");
}

}  // namespace

absl::StatusOr<std::string> DecodeText(absl::string_view bytes) {
  // The library needs four bytes to tell the encoding, and stops at a zero.
  const std::string padded = absl::StrCat(bytes, std::string(4, '\0'));
  rapidjson::MemoryStream source(padded.data(), padded.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> in(source);
  if (in.GetType() == rapidjson::kUTF8)
    return std::string(bytes.substr(in.HasBOM() ? 3 : 0));

  using ToUtf8 =
      rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;
  rapidjson::StringBuffer out;
  bool is_sound = true;
  while (is_sound && in.Peek() != 0) is_sound = ToUtf8::Transcode(in, out);
  if (is_sound && source.Tell() > bytes.size())
    return std::string(out.GetString(), out.GetSize());
  return Invalid("it is not text in UTF-8 or UTF-16; save it as UTF-8");
}

absl::StatusOr<std::string> ReadTextFile(const std::string& path,
                                         uint64_t max_bytes) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, max_bytes));
  return Annotate(DecodeText(bytes), path);
}

absl::StatusOr<std::vector<TextLine>> ReadTextLines(const std::string& path) {
  ASSIGN_OR_RETURN(std::string text, ReadToEnd(path));
  ASSIGN_OR_RETURN(text, Annotate(DecodeText(text), path));
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
  std::vector<TextLine> lines;
  for (int64_t number = 0;
       const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (!IsUtf8(line))
      return Invalid(path, ", line ", number,
                     ": it is not UTF-8; save the file as that");
    if (!absl::StripAsciiWhitespace(line).empty())
      lines.push_back({number, std::string(line)});
  }
  return lines;
}

bool IsUtf8(absl::string_view text) {
  rapidjson::MemoryStream in(text.data(), text.size());
  rapidjson::StringBuffer copy;
  for (; in.Tell() < text.size(); copy.Clear()) {
    if (!rapidjson::UTF8<>::Validate(in, copy)) return false;
  }
  return true;
}

}  // namespace inferry
