// Verifying a FlatBuffer, and reading parts that it may leave out. Thread-safe.

#ifndef ENGINE_IMPORT_TFLITE_FLAT_BUFFER_H_
#define ENGINE_IMPORT_TFLITE_FLAT_BUFFER_H_

#include <flatbuffers/flatbuffers.h>

#include <cstring>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace inferry::tflite_import {

absl::Status Damaged();

// Parts may be shared, so a few bytes can describe a huge tree. A reader that
// would copy more than this out of `buffer` takes it as damaged.
size_t MaxCopiedBytes(const std::string& buffer);

// Allows as many tables as those bytes pay for.
flatbuffers::Verifier VerifierOf(const std::string& buffer);

// It points into `buffer`.
template <typename Root>
absl::StatusOr<const Root*> VerifiedRoot(const std::string& buffer) {
  if (!VerifierOf(buffer).VerifyBuffer<Root>(nullptr)) return Damaged();
  return flatbuffers::GetRoot<Root>(buffer.data());
}

// Bytes that read as a table with no fields, or as an empty vector.
const void* EmptyPart();

// An absent table gives its defaults.
template <typename Part>
const Part& OrEmpty(const Part* part) {
  return *(part != nullptr ? part : static_cast<const Part*>(EmptyPart()));
}

// Of a string or a vector of bytes.
template <typename Byte>
absl::string_view BytesOf(const flatbuffers::Vector<Byte>* bytes) {
  return {reinterpret_cast<const char*>(OrEmpty(bytes).Data()),
          OrEmpty(bytes).size()};
}

// Escaped unless it is UTF-8.
std::string TextOf(const flatbuffers::String* text);

template <typename As, typename T>
std::vector<As> NumbersOf(const flatbuffers::Vector<T>* vector) {
  std::vector<T> numbers(OrEmpty(vector).size());
  // The verifier lets elements of 8 bytes be misaligned.
  if (!numbers.empty())
    std::memcpy(numbers.data(), vector->Data(), numbers.size() * sizeof(T));
  return {numbers.begin(), numbers.end()};
}

}  // namespace inferry::tflite_import

#endif  // ENGINE_IMPORT_TFLITE_FLAT_BUFFER_H_
