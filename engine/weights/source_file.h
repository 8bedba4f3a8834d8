// A file of weights, which is read in parts. Thread-safe.

#ifndef ENGINE_WEIGHTS_SOURCE_FILE_H_
#define ENGINE_WEIGHTS_SOURCE_FILE_H_

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "engine/tensor/deferred.h"

namespace inferry {

// It holds no descriptor, since a model may have thousands of files. Errors
// name the file, and a read gives Aborted once the file has changed.
class SourceFile : public std::enable_shared_from_this<SourceFile> {
 public:
  // If the calling thread is recording ModelSources, the file joins those.
  static absl::StatusOr<std::shared_ptr<const SourceFile>> Open(
      const std::string& path);

  const std::string& path() const { return path_; }
  uint64_t size() const { return stamp_.st_size; }

  absl::Status Read(uint64_t offset, std::span<std::byte> into) const;
  // The tensor whose little-endian elements start at `offset`. A large one is
  // deferred if the file is one of some ModelSources.
  absl::StatusOr<Tensor> ReadTensor(DType dtype, const Shape& shape,
                                    uint64_t offset) const;

 private:
  SourceFile() = default;

  // Fills `into` with pieces of `length` bytes, which lie `stride` apart.
  absl::Status ReadPieces(uint64_t offset, size_t length, uint64_t stride,
                          std::span<std::byte> into) const;
  absl::StatusOr<Tensor> ReadNow(DType dtype, Shape shape, uint64_t offset,
                                 TensorPart part) const;

  std::string path_;
  struct stat stamp_ = {};
  std::shared_ptr<DeferredSet> deferred_;  // Null if it reads at once.
  size_t number_ = 0;                      // Among its model's sources.
};

}  // namespace inferry

#endif  // ENGINE_WEIGHTS_SOURCE_FILE_H_
