// Writes one kernel in the dialect that both drivers compile.
//
// Sizes, strides and coefficients become parameters, never text, so a kernel is
// compiled once and serves every shape of the same structure. Floats of every
// width are computed as float, and integers and bools as long. Indices are int:
// no tensor has 2^31 elements.

#ifndef ENGINE_BACKENDS_GPU_KERNELS_KERNEL_WRITER_H_
#define ENGINE_BACKENDS_GPU_KERNELS_KERNEL_WRITER_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/backends/gpu/kernels/view.h"

namespace inferry::gpu {

// An expression in a kernel. Whoever returns one has bracketed it.
using Code = std::string;
using Codes = std::vector<Code>;

struct KernelText {
  std::string source;
  std::vector<Place> buffers;
  std::vector<int32_t> numbers;
  int64_t groups = 0;
};

// A buffer as a kernel sees it.
struct Pointer {
  Code Load(const Code& index) const;

  Code name;
  DType dtype;
};

// The type in which elements of `dtype` are computed, and in which they lie.
const char* ValueType(DType dtype);
const char* StoredType(DType dtype);
// Between the two.
Code Decoded(DType dtype, const Code& stored);
Code Encoded(DType dtype, const Code& value);

// Not thread-safe.
class KernelWriter {
 public:
  explicit KernelWriter(int group_size) : group_size_(group_size) {}

  int group_size() const { return group_size_; }

  // Each call adds a parameter.
  Pointer Buffer(const View& view);
  Code Int(int64_t value);
  Code Float(double value);

  template <typename... Parts>
  void Line(const Parts&... parts) {
    absl::StrAppend(&body_, std::string(2 * depth_, ' '), parts..., "\n");
  }
  // Declares a variable, and returns its name.
  template <typename... Parts>
  Code Let(const char* type, const Parts&... value) {
    Code name = NewName();
    Line(type, " ", name, " = ", value..., ";");
    return name;
  }
  // Declares `count` floats that start as `value`.
  Codes Floats(int64_t count, const Code& value);
  Code NewName() { return absl::StrCat("v", names_++); }
  void Store(const Pointer& to, const Code& index, const Code& value);

  // Opens a loop from `first` to before `end`, and returns its counter.
  Code Loop(const Code& end, const Code& first = "0", int step = 1);
  void Close(size_t loops = 1);

  // Launches a thread for each of `count` items, and returns this one's. A
  // kernel with barriers calls SetGroups instead.
  Code EachOf(int64_t count);
  void SetGroups(int64_t groups) { text_.groups = groups; }

  // For an `index` that is not negative.
  Code Divide(const Code& index, int64_t divisor);
  // Those of element `index` of a dense `shape`.
  Codes Coordinates(const Code& index, const Shape& shape);
  Code Offset(std::span<const Code> coordinates,
              std::span<const int64_t> strides);

  KernelText Finish() &&;

 private:
  const int group_size_;
  KernelText text_;
  std::string pointers_;
  std::string body_;
  int depth_ = 1;
  int names_ = 0;
};

}  // namespace inferry::gpu

#endif  // ENGINE_BACKENDS_GPU_KERNELS_KERNEL_WRITER_H_
