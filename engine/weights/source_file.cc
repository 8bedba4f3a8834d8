#include "engine/weights/source_file.h"

#include <fcntl.h>

#include <cerrno>
#include <tuple>
#include <utility>

#include "engine/base/descriptor.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/weights/model_sources.h"

namespace inferry {
namespace {

// The last time is one that no program can set back.
auto VersionOf(const struct stat& file) {
  return std::tuple(file.st_ino, file.st_size, file.st_mtim.tv_sec,
                    file.st_mtim.tv_nsec, file.st_ctim.tv_sec,
                    file.st_ctim.tv_nsec);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const SourceFile>> SourceFile::Open(
    const std::string& path) {
  RETURN_IF_ERROR(FileSize(path).status());
  std::shared_ptr<SourceFile> file(new SourceFile);
  file->path_ = path;
  // A file that may not be read must fail here, even if nothing is read yet.
  const FileDescriptor opened(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!opened.is_open() || fstat(opened.get(), &file->stamp_) != 0)
    return absl::ErrnoToStatus(errno, path);
  if (ModelSources* const sources = ModelSources::Recording::Current()) {
    file->deferred_ = sources->deferred();
    file->number_ = sources->Add(file);
  }
  return file;
}

absl::Status SourceFile::Read(uint64_t offset,
                              std::span<std::byte> into) const {
  return ReadPieces(offset, into.size(), 0, into);
}

absl::Status SourceFile::ReadPieces(uint64_t offset, size_t length,
                                    uint64_t stride,
                                    std::span<std::byte> into) const {
  const FileDescriptor file(
      open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file.is_open()) return absl::ErrnoToStatus(errno, path_);
  absl::Status status;
  for (; status.ok() && !into.empty(); offset += stride) {
    status = ReadAt(file.get(), offset, into.first(length));
    into = into.subspan(length);
  }
  if (struct stat now = {};
      fstat(file.get(), &now) != 0 || VersionOf(now) != VersionOf(stamp_))
    return absl::AbortedError(path_ + " changed while it was read");
  return Annotate(status, path_);
}

absl::StatusOr<Tensor> SourceFile::ReadNow(DType dtype, Shape shape,
                                           uint64_t offset,
                                           TensorPart part) const {
  const size_t unit =
      Product(shape, part.axis + 1, shape.size()) * SizeOf(dtype);
  const int64_t size = std::exchange(shape[part.axis], part.count);
  ASSIGN_OR_RETURN(Tensor tensor,
                   Tensor::Uninitialized(dtype, std::move(shape)));
  RETURN_IF_ERROR(
      ReadPieces(offset + part.begin * unit,
                 part.count == size ? tensor.byte_size() : part.count * unit,
                 size * unit, {tensor.mutable_bytes(), tensor.byte_size()}));
  if (dtype == DType::kBool) {
    for (uint8_t& flag : tensor.mutable_values<uint8_t>()) flag = flag != 0;
  }
  return tensor;
}

absl::StatusOr<Tensor> SourceFile::ReadTensor(DType dtype, const Shape& shape,
                                              uint64_t offset) const {
  ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shape));
  const uint64_t bytes = count * SizeOf(dtype);
  if (offset > size() || bytes > size() - offset) {
    return Invalid(path_, " is truncated: expected ", bytes,
                   " bytes at offset ", offset, ", but it has ", size());
  }
  if (deferred_ == nullptr || bytes < kLeastDeferredBytes) {
    ASSIGN_OR_RETURN(const Tensor flat,
                     ReadNow(dtype, {count}, offset, {0, 0, count}));
    return flat.Reshaped(shape);
  }
  return DeferredData::Make(
      dtype, shape, Hasher().Add(number_).Add(offset).Finish(), deferred_,
      [self = shared_from_this(), dtype, shape, offset](TensorPart part) {
        return self->ReadNow(dtype, shape, offset, part);
      });
}

}  // namespace inferry
