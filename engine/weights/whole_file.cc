#include "engine/weights/whole_file.h"

#include <utility>

#include "engine/base/status.h"
#include "engine/weights/model_sources.h"

namespace inferry {
namespace {

thread_local const WholeFile* latest = nullptr;

}  // namespace

WholeFile::WholeFile() : outer_(std::exchange(latest, this)) {}

WholeFile::~WholeFile() { latest = outer_; }

absl::Status WholeFile::Read(const std::string& path, uint64_t max_bytes) {
  ASSIGN_OR_RETURN(file_, SourceFile::Open(path));
  if (file_->size() > max_bytes)
    return Invalid(path, " has ", file_->size(), " bytes; the limit is ",
                   max_bytes);
  bytes_.resize(file_->size());
  return file_->Read(0, std::as_writable_bytes(std::span(bytes_)));
}

absl::StatusOr<Tensor> WholeFile::TensorAt(DType dtype, const Shape& shape,
                                           absl::string_view bytes) {
  if (latest != nullptr && ModelSources::Recording::Current() != nullptr &&
      bytes.size() >= kLeastDeferredBytes &&
      CheckedElementCount(shape).value_or(0) * SizeOf(dtype) == bytes.size()) {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(bytes.data()) -
                             reinterpret_cast<uintptr_t>(latest->bytes_.data());
    if (offset < latest->bytes_.size())
      return latest->file_->ReadTensor(dtype, shape, offset);
  }
  return Tensor::FromBytes(dtype, shape, bytes);
}

}  // namespace inferry
