// A file that an importer reads whole, but whose weights can still be deferred,
// so that they are not in memory twice. For one thread's stack.

#ifndef ENGINE_WEIGHTS_WHOLE_FILE_H_
#define ENGINE_WEIGHTS_WHOLE_FILE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/weights/source_file.h"

namespace inferry {

class WholeFile {
 public:
  WholeFile();
  WholeFile(const WholeFile&) = delete;
  WholeFile& operator=(const WholeFile&) = delete;
  ~WholeFile();

  // As ReadFile.
  absl::Status Read(const std::string& path, uint64_t max_bytes);
  const std::string& bytes() const { return bytes_; }

  // As Tensor::FromBytes, but as SourceFile::ReadTensor where `bytes` lie in
  // the calling thread's latest WholeFile.
  static absl::StatusOr<Tensor> TensorAt(DType dtype, const Shape& shape,
                                         absl::string_view bytes);

 private:
  const WholeFile* const outer_;
  std::shared_ptr<const SourceFile> file_;
  std::string bytes_;
};

}  // namespace inferry

#endif  // ENGINE_WEIGHTS_WHOLE_FILE_H_
