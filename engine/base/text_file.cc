#include "engine/base/text_file.h"

#include <rapidjson/encodedstream.h>
#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/stringbuffer.h>

#include "engine/base/status.h"

namespace inferry {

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

bool IsUtf8(absl::string_view text) {
  rapidjson::MemoryStream in(text.data(), text.size());
  rapidjson::StringBuffer copy;
  for (; in.Tell() < text.size(); copy.Clear()) {
    if (!rapidjson::UTF8<>::Validate(in, copy)) return false;
  }
  return true;
}

}  // namespace inferry
