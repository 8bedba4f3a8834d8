// Reads safetensors files: an 8-byte length, a JSON index, then raw tensors.

#ifndef ENGINE_IMPORT_HUB_SAFETENSORS_H_
#define ENGINE_IMPORT_HUB_SAFETENSORS_H_

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/json.h"
#include "engine/tensor/tensor.h"
#include "engine/weights/source_file.h"

namespace inferry {

// The file that lists the shards of a large checkpoint.
inline constexpr const char* kShardListName = "model.safetensors.index.json";

// Tensors are read when they are asked for. Not thread-safe.
class Safetensors {
 public:
  // `path` is one file, or is named kShardListName.
  static absl::StatusOr<Safetensors> Open(const std::string& path);

  bool Has(const std::string& name) const { return ShardOf(name) != nullptr; }

  // A floating-point tensor, converted to f32. Errors name the tensor.
  absl::StatusOr<Tensor> ReadFloats(const std::string& name) const;

 private:
  struct Shard {
    static absl::StatusOr<Shard> Open(const std::string& path);
    absl::StatusOr<Tensor> ReadEntry(const Json& entry) const;

    std::shared_ptr<const SourceFile> file;
    Json index;
    uint64_t data_begin;
    uint64_t data_bytes;
  };

  const Shard* ShardOf(const std::string& name) const;

  std::vector<Shard> shards_;
};

// The files that a kShardListName names, each once.
absl::StatusOr<std::set<std::string>> ReadShardNames(const std::string& path);

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_SAFETENSORS_H_
