#include "engine/import/hub/safetensors.h"

#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "engine/backends/reference/evaluate.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/graph/deferred_fold.h"
#include "engine/tensor/convert.h"

namespace inferry {
namespace {

constexpr uint64_t kMaxIndexBytes = 16 << 20;
constexpr size_t kMaxShards = 1024;

std::vector<int64_t> IntegersOf(const Json& list) {
  std::vector<int64_t> numbers;
  for (const Json& item : list.Items()) numbers.push_back(item.Int(0));
  return numbers;
}

}  // namespace

absl::StatusOr<std::set<std::string>> ReadShardNames(const std::string& path) {
  ASSIGN_OR_RETURN(const Json list, Json::Read(path));
  const Json by_tensor = list["weight_map"];
  std::set<std::string> names;
  for (const std::string& tensor : by_tensor.Keys())
    names.insert(by_tensor[tensor].String());
  RETURN_IF_ERROR(Annotate(list.status(), path));
  if (names.empty() || names.size() > kMaxShards)
    return Invalid(path, ": weight_map must name 1 to ", kMaxShards, " files");
  return names;
}

absl::StatusOr<Safetensors> Safetensors::Open(const std::string& path) {
  Safetensors tensors;
  const std::filesystem::path file = path;
  if (file.filename() != kShardListName) {
    ASSIGN_OR_RETURN(Shard shard, Shard::Open(path));
    tensors.shards_.push_back(std::move(shard));
    return tensors;
  }
  ASSIGN_OR_RETURN(const std::set<std::string> names, ReadShardNames(path));
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(const std::string inside,
                     Annotate(PathInside(file.parent_path(), name), path));
    ASSIGN_OR_RETURN(Shard shard, Shard::Open(inside));
    tensors.shards_.push_back(std::move(shard));
  }
  return tensors;
}

const Safetensors::Shard* Safetensors::ShardOf(const std::string& name) const {
  for (const Shard& shard : shards_) {
    if (!shard.index[name].is_null()) return &shard;
  }
  return nullptr;
}

absl::StatusOr<Safetensors::Shard> Safetensors::Shard::Open(
    const std::string& path) {
  ASSIGN_OR_RETURN(const auto file, SourceFile::Open(path));
  uint64_t index_bytes = 0;
  RETURN_IF_ERROR(
      file->Read(0, std::as_writable_bytes(std::span(&index_bytes, 1))));
  if (index_bytes > kMaxIndexBytes) {
    return Invalid(path, " is not a safetensors file, or its index is past ",
                   kMaxIndexBytes, " bytes");
  }
  std::string text(index_bytes, '\0');
  RETURN_IF_ERROR(
      file->Read(sizeof(index_bytes), std::as_writable_bytes(std::span(text))));
  ASSIGN_OR_RETURN(Json index, Annotate(Json::Parse(text),
                                        path + " is not a safetensors file"));
  const uint64_t data_begin = sizeof(index_bytes) + index_bytes;
  return Shard{file, std::move(index), data_begin, file->size() - data_begin};
}

absl::StatusOr<Tensor> Safetensors::ReadFloats(const std::string& name) const {
  const Shard* const shard = ShardOf(name);
  if (shard == nullptr) {
    return Invalid("the tensor \"", name,
                   "\", which config.json calls for, is missing");
  }
  return Annotate(shard->ReadEntry(shard->index[name]),
                  absl::StrCat("tensor \"", name, "\""));
}

absl::StatusOr<Tensor> Safetensors::Shard::ReadEntry(const Json& entry) const {
  const std::string type = entry["dtype"].String();
  const Shape shape = IntegersOf(entry["shape"]);
  const std::vector<int64_t> range = IntegersOf(entry["data_offsets"]);
  RETURN_IF_ERROR(entry.status());
  const std::optional<DType> dtype = DTypeNamed(absl::AsciiStrToLower(type));
  if (!dtype || !IsFloat(*dtype)) {
    return Unsupported("its type is \"", type,
                       "\"; expected F32, F16, BF16 or F64");
  }
  ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shape));
  if (range.size() != 2 || range[0] < 0 ||
      range[1] - range[0] != count * static_cast<int64_t>(SizeOf(*dtype))) {
    return Invalid("its data_offsets do not fit its shape ", ToString(shape));
  }
  if (static_cast<uint64_t>(range[1]) > data_bytes) {
    return Invalid("the file is truncated before its end; download it again");
  }
  ASSIGN_OR_RETURN(Tensor tensor,
                   file->ReadTensor(*dtype, shape, data_begin + range[0]));
  if (*dtype == DType::kF32) return tensor;
  const std::optional<Tensor> widened =
      DeferFold(op::Cast{DType::kF32}, {&tensor, 1},
                {DType::kF32, ToDims(shape)}, reference::Evaluate);
  return widened ? *widened : ConvertTo(DType::kF32, tensor);
}

}  // namespace inferry
