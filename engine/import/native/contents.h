// The two parts of a model.inferry file, after its preamble. Thread-safe.

#ifndef ENGINE_IMPORT_NATIVE_CONTENTS_H_
#define ENGINE_IMPORT_NATIVE_CONTENTS_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/model/model.h"

namespace inferry::native {

struct Contents {
  std::string description;  // JSON.
  std::string data;         // The constants.
  uint32_t version = 1;     // The lowest that has all its names.
};

absl::StatusOr<Contents> WriteContents(const Model& model);
absl::StatusOr<Model> ReadContents(const std::string& description,
                                   absl::string_view data);

}  // namespace inferry::native

#endif  // ENGINE_IMPORT_NATIVE_CONTENTS_H_
