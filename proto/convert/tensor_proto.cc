#include "proto/convert/tensor_proto.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "engine/base/status.h"
#include "engine/tensor/convert.h"

namespace inferry {
namespace {

struct WireType {
  DType dtype;
  v1::DataType wire;
};

constexpr std::array<WireType, 13> kWireTypes = {{
    {DType::kF32, v1::F32},
    {DType::kF64, v1::F64},
    {DType::kF16, v1::F16},
    {DType::kBF16, v1::BF16},
    {DType::kI8, v1::I8},
    {DType::kI16, v1::I16},
    {DType::kI32, v1::I32},
    {DType::kI64, v1::I64},
    {DType::kU8, v1::U8},
    {DType::kU16, v1::U16},
    {DType::kU32, v1::U32},
    {DType::kU64, v1::U64},
    {DType::kBool, v1::BOOL},
}};

template <typename T, typename List>
void CopyValues(const Tensor& tensor, List& list) {
  const std::vector<T> values = ToVector<T>(tensor);
  list.Add(values.begin(), values.end());
}

size_t ValueCount(const v1::Tensor& proto) {
  return size_t{0} + proto.float_values_size() + proto.int_values_size() +
         proto.uint_values_size() + proto.bool_values_size();
}

// `list` is the field `field` of `proto`, and the one that `dtype` uses.
template <typename T, typename List>
absl::StatusOr<Tensor> FromList(const v1::Tensor& proto, DType dtype,
                                const List& list, absl::string_view field) {
  if (list.size() != ValueCount(proto) || !proto.data().empty()) {
    return Invalid("the elements of ", NameOf(dtype),
                   " tensors go either in `data` or in `", field,
                   "`, and nowhere else");
  }
  return MakeTensor(dtype, Shape(proto.shape().begin(), proto.shape().end()),
                    std::vector<T>(list.begin(), list.end()));
}

absl::StatusOr<Tensor> FromIntegers(const v1::Tensor& proto, DType dtype) {
  const auto& values = proto.int_values();
  ASSIGN_OR_RETURN(Tensor tensor,
                   FromList<int64_t>(proto, dtype, values, "int_values"));
  // Storing wraps, so a value that does not come back was out of range.
  const std::vector<int64_t> stored = ToVector<int64_t>(tensor);
  const auto wrapped = std::ranges::mismatch(values, stored).in1;
  if (wrapped != values.end()) {
    return Invalid(*wrapped, " is out of the range of ", NameOf(dtype));
  }
  return tensor;
}

absl::StatusOr<Tensor> FromData(const v1::Tensor& proto, DType dtype) {
  if (dtype == DType::kBool &&
      std::ranges::any_of(proto.data(),
                          [](unsigned char byte) { return byte > 1; })) {
    return Invalid("each byte of a bool tensor must be 0 or 1");
  }
  return Tensor::FromBytes(
      dtype, Shape(proto.shape().begin(), proto.shape().end()), proto.data());
}

absl::StatusOr<Tensor> ReadTensor(const v1::Tensor& proto) {
  ASSIGN_OR_RETURN(const DType dtype, FromProto(proto.dtype()));
  if (ValueCount(proto) == 0) return FromData(proto, dtype);
  if (IsFloat(dtype)) {
    return FromList<double>(proto, dtype, proto.float_values(), "float_values");
  }
  if (dtype == DType::kU64) {
    return FromList<uint64_t>(proto, dtype, proto.uint_values(), "uint_values");
  }
  if (dtype == DType::kBool) {
    return FromList<int64_t>(proto, dtype, proto.bool_values(), "bool_values");
  }
  return FromIntegers(proto, dtype);
}

}  // namespace

v1::DataType ToProto(DType dtype) {
  return std::ranges::find(kWireTypes, dtype, &WireType::dtype)->wire;
}

absl::StatusOr<DType> FromProto(v1::DataType dtype) {
  const auto* found = std::ranges::find(kWireTypes, dtype, &WireType::wire);
  if (found == kWireTypes.end()) {
    return Invalid(
        "set `dtype` to one of F32, F64, F16, BF16, I8, I16, I32, I64, U8, "
        "U16, U32, U64 and BOOL");
  }
  return found->dtype;
}

v1::Tensor WithoutElements(const std::string& name, const Tensor& tensor) {
  v1::Tensor proto;
  proto.set_name(name);
  proto.set_dtype(ToProto(tensor.dtype()));
  proto.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
  return proto;
}

v1::Tensor ToProto(const std::string& name, const Tensor& tensor,
                   ElementForm form) {
  v1::Tensor proto = WithoutElements(name, tensor);
  if (tensor.size() == 0) return proto;
  if (form == ElementForm::kBytes) {
    proto.mutable_data()->assign(reinterpret_cast<const char*>(tensor.bytes()),
                                 tensor.byte_size());
  } else if (IsFloat(tensor.dtype())) {
    CopyValues<double>(tensor, *proto.mutable_float_values());
  } else if (tensor.dtype() == DType::kU64) {
    CopyValues<uint64_t>(tensor, *proto.mutable_uint_values());
  } else if (tensor.dtype() == DType::kBool) {
    CopyValues<int64_t>(tensor, *proto.mutable_bool_values());
  } else {
    CopyValues<int64_t>(tensor, *proto.mutable_int_values());
  }
  return proto;
}

absl::StatusOr<Tensor> FromProto(const v1::Tensor& proto) {
  absl::StatusOr<Tensor> tensor = ReadTensor(proto);
  if (tensor.ok()) return tensor;
  return Annotate(tensor.status(), absl::StrCat("tensor '", proto.name(), "'"));
}

absl::StatusOr<Tensor> TakeFromProto(v1::Tensor& proto) {
  const absl::StatusOr<DType> dtype = FromProto(proto.dtype());
  Shape shape(proto.shape().begin(), proto.shape().end());
  const absl::StatusOr<int64_t> count = CheckedElementCount(shape);
  // Faults are reported by the copying way, which also checks bools. A short
  // string lies inside its object, with no promise of alignment.
  if (!dtype.ok() || !count.ok() || *dtype == DType::kBool ||
      ValueCount(proto) > 0 || proto.data().size() < kTensorAlignment ||
      proto.data().size() != *count * SizeOf(*dtype)) {
    return FromProto(proto);
  }
  const auto data =
      std::make_shared<std::string>(std::move(*proto.mutable_data()));
  return Tensor(*dtype, std::move(shape),
                {data, reinterpret_cast<std::byte*>(data->data())});
}

v1::TensorInfo ToProto(const DataDesc& desc) {
  v1::TensorInfo info;
  info.set_name(desc.name);
  info.set_dtype(ToProto(desc.dtype));
  info.mutable_shape()->Add(desc.shape.begin(), desc.shape.end());
  for (const std::string& name : desc.size_names) info.add_size_names(name);
  info.set_layout(std::string(NameOf(desc.layout)));
  return info;
}

}  // namespace inferry
