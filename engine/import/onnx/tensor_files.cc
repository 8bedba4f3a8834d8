#include "engine/import/onnx/tensor_files.h"

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <limits>

#include "absl/strings/numbers.h"
#include "engine/base/file.h"
#include "engine/base/memory_scope.h"
#include "engine/base/status.h"

namespace inferry::onnx_import {

absl::Status TensorFiles::Parse(const std::string& path,
                                onnx::ModelProto& proto) {
  constexpr uint64_t kMaxProtobufBytes = std::numeric_limits<int32_t>::max();
  // First, so that it notices any change from here on.
  const auto opened = SourceFile::Open(path);
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::ErrnoToStatus(errno, "cannot open it");
  ASSIGN_OR_RETURN(model_, opened);
  if (model_->size() > kMaxProtobufBytes) {
    return Invalid(
        "an ONNX file cannot exceed 2 GiB; export it with external data");
  }
  RETURN_IF_ERROR(CheckCouldFit(MemoryKind::kWeights, model_->size()));
  if (!MergeFromFile(file, model_->size(), proto, kLeastDeferredBytes,
                     &unread_) ||
      !proto.has_graph() || proto.opset_import().empty()) {
    return Invalid(
        "it is truncated, damaged or not an ONNX model; download or export it "
        "again");
  }
  return absl::OkStatus();
}

std::optional<absl::StatusOr<Tensor>> TensorFiles::Read(
    const onnx::TensorProto& tensor, DType dtype, const Shape& shape) {
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL)
    return ReadExternal(tensor, dtype, shape);
  const auto found =
      unread_.find({&tensor, onnx::TensorProto::kRawDataFieldNumber});
  if (tensor.has_raw_data() || found == unread_.end()) return std::nullopt;
  return ReadInside(found->second, dtype, shape);
}

absl::StatusOr<Tensor> TensorFiles::ReadInside(FileRange range, DType dtype,
                                               const Shape& shape) const {
  ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shape));
  if (range.bytes != count * SizeOf(dtype)) {
    return Invalid(NameOf(dtype), ToString(shape), " takes ",
                   count * SizeOf(dtype), " bytes, but the data has ",
                   range.bytes);
  }
  return model_->ReadTensor(dtype, shape, range.offset);
}

absl::StatusOr<Tensor> TensorFiles::ReadExternal(
    const onnx::TensorProto& tensor, DType dtype, const Shape& shape) {
  ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shape));
  const uint64_t needed = count * SizeOf(dtype);
  std::string location;
  uint64_t offset = 0;
  uint64_t length = needed;
  for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    if (!absl::SimpleAtoi(entry.value(),
                          entry.key() == "offset" ? &offset : &length)) {
      return Invalid("its external ", entry.key(), " \"", entry.value(),
                     "\" is not a number of bytes");
    }
  }
  if (length != needed) {
    return Invalid(NameOf(dtype), ToString(shape), " takes ", needed,
                   " bytes, but its external length is ", length);
  }
  ASSIGN_OR_RETURN(
      const std::string path,
      PathInside(std::filesystem::path(model_->path()).parent_path(),
                 location));
  std::shared_ptr<const SourceFile>& file =
      external_[std::filesystem::path(location).lexically_normal()];
  if (file == nullptr) {
    ASSIGN_OR_RETURN(file,
                     Annotate(SourceFile::Open(path), "its external data"));
  }
  return file->ReadTensor(dtype, shape, offset);
}

}  // namespace inferry::onnx_import
