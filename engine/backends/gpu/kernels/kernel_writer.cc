#include "engine/backends/gpu/kernels/kernel_writer.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_join.h"

namespace inferry::gpu {
namespace {

constexpr const char* kHelpers = R"(#define INFINITE float_of_bits(0x7f800000u)
HELPER float larger(float a, float b) { return a > b || a != a ? a : b; }
HELPER float smaller(float a, float b) { return a < b || a != a ? a : b; }
HELPER float from_bf16(ushort bits) { return float_of_bits((uint)bits << 16); }
HELPER ushort to_bf16(float x) {
  uint bits = bits_of_float(x);
  return (ushort)(x != x ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16);
}
HELPER int divide(int n, int factor, int shift) {
  return (int)((high_product((uint)n, (uint)factor) + (uint)n) >> shift);
}
)";

}  // namespace

const char* ValueType(DType dtype) { return IsFloat(dtype) ? "float" : "long"; }

const char* StoredType(DType dtype) {
  switch (dtype) {
    case DType::kF32:
      return "float";
    case DType::kF16:
    case DType::kBF16:
    case DType::kU16:
      return "ushort";
    case DType::kI8:
      return "signed char";
    case DType::kI16:
      return "short";
    case DType::kI32:
      return "int";
    case DType::kU32:
      return "uint";
    case DType::kU8:
    case DType::kBool:
      return "uchar";
    default:
      return "long";
  }
}

Code Decoded(DType dtype, const Code& stored) {
  if (dtype == DType::kF32) return stored;
  if (!IsFloat(dtype)) return absl::StrCat("((long)", stored, ")");
  return absl::StrCat("from_", NameOf(dtype), "(", stored, ")");
}

Code Encoded(DType dtype, const Code& value) {
  if (dtype == DType::kF32) return value;
  if (dtype == DType::kBool) return absl::StrCat("((uchar)(", value, " != 0))");
  if (!IsFloat(dtype))
    return absl::StrCat("((", StoredType(dtype), ")", value, ")");
  return absl::StrCat("to_", NameOf(dtype), "(", value, ")");
}

Code Pointer::Load(const Code& index) const {
  return Decoded(dtype, absl::StrCat(name, "[", index, "]"));
}

Pointer KernelWriter::Buffer(const View& view) {
  const Code name = absl::StrCat("p", text_.buffers.size());
  const std::string type = absl::StrCat("GLOBAL ", StoredType(view.dtype), "*");
  absl::StrAppend(&pointers_, "  ", type, " ", name, " = (", type, ")ADDRESS(",
                  name, ");\n");
  text_.buffers.push_back(view.place);
  return {name, view.dtype};
}

Code KernelWriter::Int(int64_t value) {
  text_.numbers.push_back(static_cast<int32_t>(value));
  return absl::StrCat("n", text_.numbers.size() - 1);
}

Code KernelWriter::Float(double value) {
  return absl::StrCat("float_of_bits((uint)",
                      Int(std::bit_cast<int32_t>(static_cast<float>(value))),
                      ")");
}

Codes KernelWriter::Floats(int64_t count, const Code& value) {
  Codes names(count);
  for (Code& name : names) name = Let("float", value);
  return names;
}

void KernelWriter::Store(const Pointer& to, const Code& index,
                         const Code& value) {
  Line(to.name, "[", index, "] = ", Encoded(to.dtype, value), ";");
}

Code KernelWriter::Loop(const Code& end, const Code& first, int step) {
  Code i = NewName();
  // Unsigned, since the last step may pass the largest int.
  Line("for (int ", i, " = ", first, "; (uint)", i, " < (uint)", end, "; ", i,
       " = (int)((uint)", i, " + ", step, "u)) {");
  ++depth_;
  return i;
}

void KernelWriter::Close(size_t loops) {
  for (; loops > 0; --loops) {
    --depth_;
    Line("}");
  }
}

Code KernelWriter::EachOf(int64_t count) {
  SetGroups(CeilDiv(count, group_size_));
  const Code thread = Let("uint", "GROUP_ID * GROUP_SIZE + THREAD_ID");
  Line("if (", thread, " >= (uint)", Int(count), ") return;");
  return Let("int", "(int)", thread);
}

// A GPU has no instruction to divide integers, so multiply by the reciprocal.
Code KernelWriter::Divide(const Code& index, int64_t divisor) {
  const uint64_t by = std::max<int64_t>(divisor, 1);
  const int shift = static_cast<int>(std::bit_width(by - 1));
  const Code factor = Int((((uint64_t{1} << shift) - by) << 32) / by + 1);
  return Let("int", "divide(", index, ", ", factor, ", ", Int(shift), ")");
}

Codes KernelWriter::Coordinates(const Code& index, const Shape& shape) {
  Codes coordinates(shape.size());
  Code rest = index;
  for (size_t axis = shape.size(); axis-- > 1;) {
    const Code quotient = Divide(rest, shape[axis]);
    coordinates[axis] =
        Let("int", rest, " - ", quotient, " * ", Int(shape[axis]));
    rest = quotient;
  }
  if (!shape.empty()) coordinates[0] = rest;
  return coordinates;
}

Code KernelWriter::Offset(std::span<const Code> coordinates,
                          std::span<const int64_t> strides) {
  Codes terms;
  for (size_t axis = 0; axis < coordinates.size(); ++axis) {
    // Knowing that the last axis is dense lets a compiler join the loads.
    if (axis + 1 == coordinates.size() && strides[axis] == 1) {
      terms.push_back(coordinates[axis]);
    } else {
      terms.push_back(
          absl::StrCat(coordinates[axis], " * ", Int(strides[axis])));
    }
  }
  return terms.empty() ? "0" : Let("int", absl::StrJoin(terms, " + "));
}

KernelText KernelWriter::Finish() && {
  Codes parameters;
  for (size_t i = 0; i < text_.buffers.size(); ++i) {
    parameters.push_back(absl::StrCat("BUFFER(p", i, ")"));
  }
  for (size_t i = 0; i < text_.numbers.size(); ++i) {
    parameters.push_back(absl::StrCat("int n", i));
  }
  text_.source =
      absl::StrCat(kHelpers, "KERNEL run(", absl::StrJoin(parameters, ", "),
                   ") {\n", pointers_, body_, "}\n");
  return std::move(text_);
}

}  // namespace inferry::gpu
