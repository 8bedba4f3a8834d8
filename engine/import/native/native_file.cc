#include "engine/import/native/native_file.h"

#include <zlib.h>

#include <bit>
#include <cstring>

#include "absl/strings/match.h"
#include "engine/base/status.h"
#include "engine/import/native/contents.h"
#include "engine/weights/whole_file.h"

namespace inferry {
namespace {

constexpr absl::string_view kSignature = "\x89INFERRY";
constexpr uint64_t kMaxFileBytes = uint64_t{1} << 36;
constexpr uint64_t kMaxDescriptionBytes = uint64_t{256} << 20;

// It follows the signature. The version keeps its place in every format.
struct Preamble {
  uint32_t version = 0;
  uint32_t checksum = 0;  // CRC-32 of all that follows the preamble.
  uint64_t description_bytes = 0;
  uint64_t data_bytes = 0;
};
static_assert(sizeof(Preamble) == 24 &&
              std::endian::native == std::endian::little);

uint32_t Checksum(absl::string_view bytes, uint32_t so_far = 0) {
  return crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()),
                 bytes.size());
}

template <typename... Parts>
absl::Status Damaged(const Parts&... parts) {
  return absl::DataLossError(absl::StrCat("the file is damaged: ", parts...));
}

}  // namespace

absl::StatusOr<std::string> EncodeNative(const Model& model) {
  ASSIGN_OR_RETURN(const native::Contents contents,
                   native::WriteContents(model));
  const Preamble preamble = {
      contents.version, Checksum(contents.data, Checksum(contents.description)),
      contents.description.size(), contents.data.size()};
  return absl::StrCat(
      kSignature,
      absl::string_view(reinterpret_cast<const char*>(&preamble),
                        sizeof(preamble)),
      contents.description, contents.data);
}

absl::StatusOr<Model> DecodeNative(const std::string& bytes) {
  if (!absl::StartsWith(bytes, kSignature))
    return Invalid("it does not start as a file from `inferry quantize` does");
  absl::string_view rest = absl::ClippedSubstr(bytes, kSignature.size());
  Preamble preamble;
  if (rest.size() < sizeof(preamble)) return Damaged("it ends early");
  std::memcpy(&preamble, rest.data(), sizeof(preamble));
  rest.remove_prefix(sizeof(preamble));
  if (preamble.version > kNativeFormatVersion) {
    return Unsupported("it has format version ", preamble.version,
                       ", and this release reads up to version ",
                       kNativeFormatVersion, "; use a newer Inferry");
  }
  if (preamble.version == 0) return Damaged("there is no format version 0");
  if (preamble.description_bytes > rest.size() ||
      preamble.data_bytes != rest.size() - preamble.description_bytes) {
    return Damaged("its ", bytes.size(), " bytes are not as many as it states");
  }
  if (preamble.description_bytes > kMaxDescriptionBytes) {
    return Invalid("its description has ", preamble.description_bytes,
                   " bytes; the limit is ", kMaxDescriptionBytes);
  }
  if (Checksum(rest) != preamble.checksum)
    return Damaged("its checksum is wrong");
  ASSIGN_OR_RETURN(Model model,
                   native::ReadContents(
                       std::string(rest.substr(0, preamble.description_bytes)),
                       rest.substr(preamble.description_bytes)));
  model.settings.push_back(
      {"format version", absl::StrCat(preamble.version), "the model's file"});
  return model;
}

absl::StatusOr<Model> ImportNative(const std::string& path) {
  WholeFile file;
  RETURN_IF_ERROR(file.Read(path, kMaxFileBytes));
  return Annotate(DecodeNative(file.bytes()), path);
}

}  // namespace inferry
