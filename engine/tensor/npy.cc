#include "engine/tensor/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"

namespace inferry {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr absl::string_view kMagic = "\x93NUMPY";
constexpr size_t kVersionBytes = 2;
// NumPy itself refuses headers above 10,000 bytes unless told otherwise.
constexpr size_t kMaxHeaderBytes = size_t{1} << 16;
constexpr size_t kDataAlignment = 64;

struct Header {
  DType dtype = DType::kF32;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
  size_t data_offset = 0;
};

// NumPy's code for the type, without the byte order: "f4", "u1", "b1".
std::string CodeOf(DType dtype) {
  if (dtype == DType::kBool) return "b1";
  return absl::StrCat(NameOf(dtype).substr(0, 1), SizeOf(dtype));
}

std::optional<DType> DTypeOfCode(absl::string_view code) {
  if (code == "b1") return DType::kBool;
  uint32_t bytes = 0;
  if (code.size() != 2 || !absl::SimpleAtoi(code.substr(1), &bytes)) return {};
  return DTypeNamed(absl::StrCat(code.substr(0, 1), bytes * 8));
}

// What follows 'key': in a Python dictionary, to the dictionary's end.
absl::StatusOr<absl::string_view> ValueOf(absl::string_view dictionary,
                                          absl::string_view key) {
  const std::string quoted = absl::StrCat("'", key, "'");
  if (const size_t at = dictionary.find(quoted); at != std::string::npos) {
    absl::string_view rest = absl::StripLeadingAsciiWhitespace(
        dictionary.substr(at + quoted.size()));
    if (absl::ConsumePrefix(&rest, ":")) {
      return absl::StripLeadingAsciiWhitespace(rest);
    }
  }
  return Invalid("the .npy header has no '", key, "'");
}

absl::Status ParseType(absl::string_view value, Header& header) {
  if (!absl::ConsumePrefix(&value, "'")) {
    return Unsupported("it holds records; save one plain array");
  }
  const absl::string_view descr = value.substr(0, value.find('\''));
  absl::string_view code = descr;
  code.remove_prefix(std::min(code.find_first_not_of("<>|="), code.size()));
  const std::optional<DType> dtype = DTypeOfCode(code);
  if (!dtype) {
    return Unsupported("its elements have the NumPy type '",
                       descr.substr(0, 16),
                       "'; expected floats, integers or booleans");
  }
  header.dtype = *dtype;
  header.big_endian = absl::StartsWith(descr, ">");
  return absl::OkStatus();
}

absl::StatusOr<Shape> ParseShape(absl::string_view value) {
  absl::Status bad = Invalid("the .npy header's 'shape' is damaged");
  if (!absl::ConsumePrefix(&value, "(") || !absl::StrContains(value, ')')) {
    return bad;
  }
  Shape shape;
  for (const absl::string_view size : absl::StrSplit(
           value.substr(0, value.find(')')), ',', absl::SkipWhitespace())) {
    // Python 2 wrote 3L for 3.
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"),
                          &shape.emplace_back())) {
      return bad;
    }
  }
  return shape;
}

absl::StatusOr<Header> ParseDictionary(std::string text) {
  std::replace(text.begin(), text.end(), '"', '\'');
  Header header;
  ASSIGN_OR_RETURN(const absl::string_view descr, ValueOf(text, "descr"));
  RETURN_IF_ERROR(ParseType(descr, header));
  ASSIGN_OR_RETURN(const absl::string_view order,
                   ValueOf(text, "fortran_order"));
  header.fortran_order = absl::StartsWith(order, "True");
  if (!header.fortran_order && !absl::StartsWith(order, "False")) {
    return Invalid("the .npy header's 'fortran_order' is damaged");
  }
  ASSIGN_OR_RETURN(const absl::string_view shape, ValueOf(text, "shape"));
  ASSIGN_OR_RETURN(header.shape, ParseShape(shape));
  return header;
}

// `start` is the file's first kMaxHeaderBytes, and `file_size` its length.
absl::StatusOr<Header> ParseHeader(absl::string_view start,
                                   uint64_t file_size) {
  if (absl::StartsWith(start, "PK")) {
    return Invalid("it is a zip file, like .npz; save with numpy.save instead");
  }
  if (!absl::ConsumePrefix(&start, kMagic) || start.size() < kVersionBytes) {
    return Invalid("it is not a .npy file; write one with numpy.save");
  }
  const int version = static_cast<uint8_t>(start[0]);
  if (version < 1 || version > 3) {
    return Unsupported("its .npy version is ", version, "; expected 1 to 3");
  }
  start.remove_prefix(kVersionBytes);
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  start.copy(reinterpret_cast<char*>(&length), length_bytes);
  if (length_bytes + length > start.size()) {
    return Invalid("the .npy header is truncated or above ", kMaxHeaderBytes,
                   " bytes");
  }
  ASSIGN_OR_RETURN(
      Header header,
      ParseDictionary(std::string(start.substr(length_bytes, length))));
  header.data_offset = kMagic.size() + kVersionBytes + length_bytes + length;

  ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(header.shape));
  const uint64_t expected = count * SizeOf(header.dtype);
  if (const uint64_t found = file_size - header.data_offset;
      found != expected) {
    return Invalid(
        NameOf(header.dtype), ToString(header.shape), " takes ", expected,
        " bytes, but the file has ", found,
        found < expected ? "; it is truncated" : "; save one array to a file");
  }
  return header;
}

void SwapByteOrder(Tensor& tensor) {
  const size_t width = SizeOf(tensor.dtype());
  std::byte* const end = tensor.mutable_bytes() + tensor.byte_size();
  for (std::byte* at = tensor.mutable_bytes(); at != end; at += width) {
    std::reverse(at, at + width);
  }
}

// `stored` has the right shape, but its first axis varies fastest in memory.
absl::StatusOr<Tensor> ToRowMajor(const Tensor& stored) {
  const Shape& shape = stored.shape();
  ASSIGN_OR_RETURN(Tensor result, Tensor::Uninitialized(stored.dtype(), shape));
  const Shape strides = StridesOf(shape);
  const size_t width = SizeOf(stored.dtype());
  const int64_t count = stored.size();
  for (int64_t from = 0; from < count; ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      to += rest % shape[axis] * strides[axis];
      rest /= shape[axis];
    }
    std::copy_n(stored.bytes() + from * width, width,
                result.mutable_bytes() + to * width);
  }
  return result;
}

// A version 1 header, which has room for any shape of kMaxRank.
std::string HeaderFor(const Tensor& tensor) {
  std::string text = absl::StrCat(
      "{'descr': '", SizeOf(tensor.dtype()) == 1 ? "|" : "<",
      CodeOf(tensor.dtype()), "', 'fortran_order': False, 'shape': (",
      absl::StrJoin(tensor.shape(), ", "), tensor.rank() == 1 ? "," : "",
      "), }");
  const size_t used = kMagic.size() + kVersionBytes + 2 + text.size();
  text.append(kDataAlignment - 1 - used % kDataAlignment, ' ').push_back('\n');
  const std::array<char, 4> version_and_length = {
      1, 0, static_cast<char>(text.size()),
      static_cast<char>(text.size() >> 8)};
  return absl::StrCat(kMagic, absl::string_view(version_and_length.data(), 4),
                      text);
}

}  // namespace

absl::StatusOr<Tensor> ReadNpy(const std::string& path) {
  ASSIGN_OR_RETURN(const uint64_t size, FileSize(path));
  std::string start(std::min<uint64_t>(size, kMaxHeaderBytes), '\0');
  RETURN_IF_ERROR(
      ReadFileRange(path, 0, std::as_writable_bytes(std::span(start))));
  ASSIGN_OR_RETURN(const Header header,
                   Annotate(ParseHeader(start, size), path));

  ASSIGN_OR_RETURN(
      Tensor tensor,
      Annotate(Tensor::Uninitialized(header.dtype, header.shape), path));
  RETURN_IF_ERROR(ReadFileRange(path, header.data_offset,
                                {tensor.mutable_bytes(), tensor.byte_size()}));
  if (header.big_endian) SwapByteOrder(tensor);
  if (header.dtype == DType::kBool) {
    for (uint8_t& flag : tensor.mutable_values<uint8_t>()) flag = flag != 0;
  }
  if (header.fortran_order) return Annotate(ToRowMajor(tensor), path);
  return tensor;
}

absl::Status WriteNpy(const std::string& path, const Tensor& tensor) {
  const DType dtype =
      tensor.dtype() == DType::kBF16 ? DType::kF32 : tensor.dtype();
  ASSIGN_OR_RETURN(const Tensor plain,
                   Annotate(ConvertTo(dtype, tensor), path));
  const absl::string_view data(reinterpret_cast<const char*>(plain.bytes()),
                               plain.byte_size());
  return WriteFile(path, absl::StrCat(HeaderFor(plain), data));
}

}  // namespace inferry
