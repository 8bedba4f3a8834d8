#include "engine/import/tflite/flat_buffer.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "engine/base/status.h"
#include "engine/base/text_file.h"

namespace inferry::tflite_import {
namespace {

// Only weights lie past the bytes that offsets can reach.
constexpr size_t kMaxBufferBytes = FLATBUFFERS_MAX_BUFFER_SIZE - 1;
constexpr flatbuffers::uoffset_t kMaxDepth = 16;
constexpr size_t kMaxTables = 1 << 21;
constexpr size_t kTableBytes = 32;
constexpr size_t kMaxCopies = 4;
constexpr size_t kAlwaysAllowedBytes = 4 << 20;

}  // namespace

absl::Status Damaged() {
  return Invalid("it is damaged or cut short: its FlatBuffer does not verify");
}

size_t MaxCopiedBytes(const std::string& buffer) {
  return kAlwaysAllowedBytes + kMaxCopies * buffer.size();
}

flatbuffers::Verifier VerifierOf(const std::string& buffer) {
  return {reinterpret_cast<const uint8_t*>(buffer.data()),
          std::min(buffer.size(), kMaxBufferBytes), kMaxDepth,
          static_cast<flatbuffers::uoffset_t>(
              std::min(kMaxTables, MaxCopiedBytes(buffer) / kTableBytes))};
}

const void* EmptyPart() {
  static constexpr uint64_t kZeros = 0;
  return &kZeros;
}

std::string TextOf(const flatbuffers::String* text) {
  const absl::string_view bytes = BytesOf(text);
  return IsUtf8(bytes) ? std::string(bytes) : absl::CHexEscape(bytes);
}

}  // namespace inferry::tflite_import
