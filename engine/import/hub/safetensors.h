// Reads safetensors files: an 8-byte length, a JSON index, then raw tensors.

#ifndef ENGINE_IMPORT_HUB_SAFETENSORS_H_
#define ENGINE_IMPORT_HUB_SAFETENSORS_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "engine/model/json.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// Tensors are read when they are asked for. Not thread-safe.
class Safetensors {
 public:
  static absl::StatusOr<Safetensors> Open(const std::string& path);

  bool Has(const std::string& name) const { return !index_[name].is_null(); }

  // A floating-point tensor, converted to f32. Errors name the tensor.
  absl::StatusOr<Tensor> ReadFloats(const std::string& name) const;

 private:
  Safetensors(std::string path, Json index, uint64_t data_begin,
              uint64_t data_bytes);

  absl::StatusOr<Tensor> ReadEntry(const Json& entry) const;

  std::string path_;
  Json index_;
  uint64_t data_begin_;
  uint64_t data_bytes_;
};

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_SAFETENSORS_H_
