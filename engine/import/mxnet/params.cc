#include "engine/import/mxnet/params.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"

namespace inferry::mxnet_import {
namespace {

constexpr uint64_t kListMagic = 0x112;
// An array that starts with none of these starts with its rank.
constexpr uint32_t kVersion1 = 0xF993FAC8;  // 64-bit sizes.
constexpr uint32_t kVersion2 = 0xF993FAC9;  // Also sparse storage.
constexpr uint32_t kVersion3 = 0xF993FACA;  // Rank 0 is a scalar.
constexpr uint64_t kDeviceBytes = 8;

// A few bytes of a sparse array can stand for any amount of memory.
constexpr uint64_t kMaxDensifiedBytes = uint64_t{1} << 30;
constexpr uint64_t kMaxArrays = 1 << 20;

// Each number is also how many index arrays follow the values.
enum Storage : int32_t { kDense, kRowSparse, kCompressedRows };

absl::Status CopyRows(const Tensor& values, const std::vector<int64_t>& rows,
                      Tensor& dense) {
  if (values.size() == 0) return absl::OkStatus();
  const int64_t row_size = Product(dense.shape(), 1, dense.rank());
  if (values.size() != std::ssize(rows) * row_size)
    return Invalid("its values do not fill its ", rows.size(), " rows");
  const size_t row_bytes = row_size * SizeOf(dense.dtype());
  for (size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] < 0 || rows[i] >= dense.shape()[0])
      return Invalid("it has no row ", rows[i]);
    std::memcpy(dense.mutable_bytes() + rows[i] * row_bytes,
                values.bytes() + i * row_bytes, row_bytes);
  }
  return absl::OkStatus();
}

absl::Status CopyElements(const Tensor& values,
                          const std::vector<int64_t>& starts,
                          const std::vector<int64_t>& columns, Tensor& dense) {
  if (values.size() == 0) return absl::OkStatus();
  const Shape& shape = dense.shape();
  if (shape.size() != 2 || std::ssize(starts) != shape[0] + 1 ||
      !std::ranges::is_sorted(starts) || starts.front() != 0 ||
      starts.back() > values.size() || std::ssize(columns) != values.size()) {
    return Invalid("its compressed rows do not fit ", ToString(shape));
  }
  const size_t size = SizeOf(dense.dtype());
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t i = starts[row]; i < starts[row + 1]; ++i) {
      if (columns[i] < 0 || columns[i] >= shape[1])
        return Invalid("it has no column ", columns[i]);
      std::memcpy(dense.mutable_bytes() + (row * shape[1] + columns[i]) * size,
                  values.bytes() + i * size, size);
    }
  }
  return absl::OkStatus();
}

class ParamsReader {
 public:
  explicit ParamsReader(absl::string_view bytes) : rest_(bytes) {}

  absl::StatusOr<Params> ReadAll() {
    if (Read<uint64_t>().value_or(0) != kListMagic)
      return Invalid("not an MXNet parameter file: its first bytes are wrong");
    RETURN_IF_ERROR(Take(sizeof(uint64_t)).status());  // Reserved.
    ASSIGN_OR_RETURN(const uint64_t count, Read<uint64_t>());
    if (count > kMaxArrays)
      return Invalid("it has ", count, " arrays; the limit is ", kMaxArrays);
    std::vector<std::optional<Tensor>> arrays;
    for (uint64_t i = 0; i < count; ++i) {
      ASSIGN_OR_RETURN(arrays.emplace_back(),
                       Annotate(ReadArray(), absl::StrCat("array ", i)));
    }
    ASSIGN_OR_RETURN(const uint64_t names, Read<uint64_t>());
    if (names != count)
      return Invalid("it has ", names, " names for its ", count, " arrays");
    Params params;
    for (std::optional<Tensor>& array : arrays) {
      ASSIGN_OR_RETURN(const uint64_t length, Read<uint64_t>());
      ASSIGN_OR_RETURN(absl::string_view name, Take(length));
      if (!absl::ConsumePrefix(&name, "arg:"))
        absl::ConsumePrefix(&name, "aux:");
      if (array && !params.emplace(name, *std::move(array)).second)
        return Invalid("two arrays are named \"", absl::CEscape(name), "\"");
    }
    return params;
  }

 private:
  struct ArrayType {
    DType dtype;
    Shape shape;
  };

  absl::StatusOr<absl::string_view> Take(uint64_t count) {
    if (count > rest_.size()) {
      return Invalid("the file is truncated: expected ", count,
                     " more bytes, but ", rest_.size(), " are left");
    }
    const absl::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <typename T>
  absl::StatusOr<T> Read() {
    ASSIGN_OR_RETURN(const absl::string_view bytes, Take(sizeof(T)));
    T value;
    std::memcpy(&value, bytes.data(), sizeof(T));
    return value;
  }

  // A rank of -1 is an unknown shape, which comes back as [-1].
  template <typename Size>
  absl::StatusOr<Shape> ReadSizes(int64_t rank) {
    if (rank == -1) return Shape{-1};
    if (rank < 0 || rank > kMaxRank)
      return Invalid("its rank is ", rank, "; expected at most ", kMaxRank);
    Shape shape(rank);
    for (int64_t& size : shape) {
      ASSIGN_OR_RETURN(size, Read<Size>());
    }
    return shape;
  }

  absl::StatusOr<Shape> ReadShape() {
    ASSIGN_OR_RETURN(const int32_t rank, Read<int32_t>());
    return ReadSizes<int64_t>(rank);
  }

  absl::StatusOr<DType> ReadDType() {
    ASSIGN_OR_RETURN(const int32_t flag, Read<int32_t>());
    return DTypeOfFlag(flag);
  }

  absl::StatusOr<Tensor> ReadElements(const ArrayType& type) {
    ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(type.shape));
    ASSIGN_OR_RETURN(const absl::string_view bytes,
                     Take(count * SizeOf(type.dtype)));
    if (type.dtype != DType::kBool)
      return Tensor::FromBytes(type.dtype, type.shape, bytes);
    ASSIGN_OR_RETURN(const Tensor raw,
                     Tensor::FromBytes(DType::kU8, type.shape, bytes));
    return ConvertTo(DType::kBool, raw);
  }

  absl::StatusOr<Tensor> ReadSparse(int32_t storage, const ArrayType& type,
                                    const Shape& stored_shape) {
    std::vector<ArrayType> index_types(storage);
    for (ArrayType& index : index_types) {
      ASSIGN_OR_RETURN(index.dtype, ReadDType());
      ASSIGN_OR_RETURN(index.shape, ReadShape());
    }
    ASSIGN_OR_RETURN(const Tensor values,
                     ReadElements({type.dtype, stored_shape}));
    std::vector<std::vector<int64_t>> indices;
    for (const ArrayType& index_type : index_types) {
      ASSIGN_OR_RETURN(const Tensor index, ReadElements(index_type));
      indices.push_back(ToVector<int64_t>(index));
    }
    ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(type.shape));
    densified_bytes_ += count * SizeOf(type.dtype);
    if (densified_bytes_ > kMaxDensifiedBytes) {
      return Invalid("sparse arrays may stand for at most ", kMaxDensifiedBytes,
                     " bytes");
    }
    ASSIGN_OR_RETURN(Tensor dense, Tensor::Zeros(type.dtype, type.shape));
    RETURN_IF_ERROR(storage == kRowSparse
                        ? CopyRows(values, indices[0], dense)
                        : CopyElements(values, indices[0], indices[1], dense));
    return dense;
  }

  absl::StatusOr<std::optional<Tensor>> ReadArray() {
    ASSIGN_OR_RETURN(const uint32_t version, Read<uint32_t>());
    int32_t storage = kDense;
    if (version == kVersion2 || version == kVersion3) {
      ASSIGN_OR_RETURN(storage, Read<int32_t>());
    }
    Shape stored_shape;
    const bool is_sparse = storage == kRowSparse || storage == kCompressedRows;
    if (is_sparse) {
      ASSIGN_OR_RETURN(stored_shape, ReadShape());
    }
    const bool is_legacy = version < kVersion1 || version > kVersion3;
    ASSIGN_OR_RETURN(const Shape shape,
                     is_legacy ? ReadSizes<uint32_t>(version) : ReadShape());
    if (std::ranges::count(shape, -1) > 0 ||
        (shape.empty() && (version != kVersion3 || is_sparse))) {
      return std::nullopt;
    }
    if (storage != kDense && !is_sparse)
      return Invalid("its storage type is ", storage, "; expected 0, 1 or 2");
    RETURN_IF_ERROR(Take(kDeviceBytes).status());
    ASSIGN_OR_RETURN(const DType dtype, ReadDType());
    ASSIGN_OR_RETURN(Tensor array,
                     is_sparse
                         ? ReadSparse(storage, {dtype, shape}, stored_shape)
                         : ReadElements({dtype, shape}));
    return std::optional(std::move(array));
  }

  absl::string_view rest_;
  uint64_t densified_bytes_ = 0;
};

}  // namespace

absl::StatusOr<Params> ParseParams(absl::string_view bytes) {
  return ParamsReader(bytes).ReadAll();
}

absl::StatusOr<DType> DTypeOfFlag(int64_t flag) {
  using enum DType;
  constexpr std::array kTypes = {kF32,  kF64, kF16, kU8,  kI32, kI8,  kI64,
                                 kBool, kI16, kU16, kU32, kU64, kBF16};
  if (flag >= 0 && flag < std::ssize(kTypes)) return kTypes[flag];
  return Invalid("its element type is ", flag, "; expected 0 to ",
                 kTypes.size() - 1);
}

}  // namespace inferry::mxnet_import
