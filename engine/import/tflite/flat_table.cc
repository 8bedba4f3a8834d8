#include "engine/import/tflite/flat_table.h"

#include <flatbuffers/flatbuffers.h>

#include <algorithm>

#include "absl/strings/escaping.h"
#include "engine/base/status.h"
#include "engine/base/text_file.h"
#include "engine/model/labels.h"

namespace inferry::tflite_import {
namespace {

constexpr size_t kMaxBufferBytes = FLATBUFFERS_MAX_BUFFER_SIZE - 1;
constexpr flatbuffers::uoffset_t kMaxTables = 1 << 21;
// What may be copied out of a buffer, where each table counts kTableBytes.
constexpr size_t kMaxCopies = 4;
constexpr size_t kAlwaysAllowedBytes = 4 << 20;
constexpr size_t kTableBytes = 32;

}  // namespace

struct FlatTable::Reader {
  // Only weights lie past the bytes that offsets can reach.
  explicit Reader(const std::string& buffer)
      : start(reinterpret_cast<const uint8_t*>(buffer.data())),
        verifier(start, std::min(buffer.size(), kMaxBufferBytes),
                 /*max_depth=*/1, kMaxTables),
        bytes_left(kAlwaysAllowedBytes + kMaxCopies * buffer.size()) {}

  bool Check(bool is_sound) {
    is_damaged = is_damaged || !is_sound;
    return is_sound;
  }

  bool Spend(size_t bytes) {
    if (!Check(bytes <= bytes_left)) return false;
    bytes_left -= bytes;
    return true;
  }

  // Null unless the offset and what it leads to lie in the buffer.
  const uint8_t* Target(const uint8_t* offset) {
    if (offset == nullptr) return nullptr;
    const size_t distance =
        verifier.VerifyOffset(static_cast<size_t>(offset - start));
    return Check(distance != 0) ? offset + distance : nullptr;
  }

  const uint8_t* const start;
  flatbuffers::Verifier verifier;
  size_t bytes_left;
  bool is_damaged = false;
};

FlatTable FlatTable::Root(const std::string& buffer) {
  FlatTable whole;
  whole.reader_ = std::make_shared<Reader>(buffer);
  return whole.Follow(whole.reader_->start);
}

absl::Status FlatTable::status() const {
  if (reader_ == nullptr || !reader_->is_damaged) return absl::OkStatus();
  return Invalid("it is damaged or cut short: its FlatBuffer does not verify");
}

FlatTable FlatTable::Follow(const uint8_t* offset) const {
  FlatTable result = *this;
  result.table_ = offset == nullptr ? nullptr : reader_->Target(offset);
  if (!result.exists()) return result;
  flatbuffers::Verifier& verifier = reader_->verifier;
  if (reader_->is_damaged || !reader_->Spend(kTableBytes) ||
      !reader_->Check(verifier.VerifyTableStart(result.table_) &&
                      verifier.EndTable())) {
    result.table_ = nullptr;
  }
  return result;
}

const uint8_t* FlatTable::Field(int field, size_t bytes) const {
  if (!exists()) return nullptr;
  const flatbuffers::voffset_t offset =
      reinterpret_cast<const flatbuffers::Table*>(table_)
          ->GetOptionalFieldOffset(flatbuffers::FieldIndexToOffset(field));
  const bool is_there =
      offset != 0 && reader_->Check(reader_->verifier.VerifyFieldStruct(
                         table_, offset, bytes, /*align=*/1));
  return is_there ? table_ + offset : nullptr;
}

absl::string_view FlatTable::Elements(int field, size_t bytes_each) const {
  using flatbuffers::uoffset_t;
  if (!exists()) return {};
  const uint8_t* vector = reader_->Target(Field(field, sizeof(uoffset_t)));
  if (vector == nullptr ||
      !reader_->Check(
          reader_->verifier.VerifyVectorOrString(vector, bytes_each))) {
    return {};
  }
  return {reinterpret_cast<const char*>(vector + sizeof(uoffset_t)),
          flatbuffers::ReadScalar<uoffset_t>(vector) * bytes_each};
}

absl::string_view FlatTable::Copied(absl::string_view bytes) const {
  return !bytes.empty() && reader_->Spend(bytes.size()) ? bytes : "";
}

std::string FlatTable::Text(int field) const {
  const absl::string_view text = Copied(Bytes(field));
  return IsUtf8(text) ? std::string(text) : absl::CHexEscape(text);
}

FlatTable FlatTable::Table(int field) const {
  return Follow(Field(field, sizeof(flatbuffers::uoffset_t)));
}

std::vector<FlatTable> FlatTable::Tables(int field) const {
  constexpr size_t kStep = sizeof(flatbuffers::uoffset_t);
  const absl::string_view offsets = Elements(field, kStep);
  std::vector<FlatTable> tables;
  for (size_t at = 0; at < offsets.size(); at += kStep) {
    tables.push_back(Follow(reinterpret_cast<const uint8_t*>(&offsets[at])));
    if (!tables.back().exists()) return {};
  }
  return tables;
}

}  // namespace inferry::tflite_import
