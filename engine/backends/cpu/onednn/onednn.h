// All that the back end asks of oneDNN, in types of our own. Every call works
// on the calling thread alone. Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_ONEDNN_ONEDNN_H_
#define ENGINE_BACKENDS_CPU_ONEDNN_ONEDNN_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "engine/graph/window_axis.h"
#include "engine/tensor/dtype.h"

namespace inferry::cpu::onednn {

// A convolution of one dense channels-last map, with a bias.
struct ConvShape {
  auto operator<=>(const ConvShape&) const = default;

  WindowAxes axes;  // One to three.
  int64_t groups;
  int64_t channels;
  int64_t outputs;
  // To what the input and the filters are rounded. Sums are always f32.
  DType factors = DType::kF32;
};

// Whether the processor multiplies f16, or bf16, and oneDNN has code for that.
bool MultipliesNatively(DType half);

// An order in which the elements of filters lie.
class FilterLayout {
 public:
  // The graph's own: f32[outputs, ..., channels / groups].
  static absl::StatusOr<FilterLayout> Plain(const ConvShape& shape);

  bool operator==(const FilterLayout& other) const;
  size_t bytes() const;

  // Converts `count` sets of filters that lie `from_step` bytes apart into sets
  // in this layout that lie `to_step` apart.
  absl::Status Convert(const FilterLayout& from_layout, int64_t count,
                       const std::byte* from, size_t from_step, std::byte* to,
                       size_t to_step) const;

 private:
  friend class Conv;

  explicit FilterLayout(std::shared_ptr<const void> desc)
      : desc_(std::move(desc)) {}

  std::shared_ptr<const void> desc_;
};

// Machine code for one ConvShape.
class Conv {
 public:
  // Callers that ask for the same shape share one while any of them holds it.
  static absl::StatusOr<std::shared_ptr<const Conv>> Get(
      const ConvShape& shape);
  ~Conv();

  FilterLayout filter_layout() const;
  // Whether another size of map might need its filters in another layout.
  bool layout_follows_size() const;
  // False if oneDNN fell back on im2col or its plain loops.
  bool is_direct() const;
  // An estimate, since oneDNN does not tell.
  size_t code_bytes() const;
  size_t scratch_bytes() const;

  absl::Status Run(const float* x, const std::byte* filters, const float* bias,
                   float* y, std::byte* scratch) const;

 private:
  struct Parts;

  explicit Conv(std::unique_ptr<Parts> parts);
  static absl::StatusOr<std::shared_ptr<const Conv>> Create(
      const ConvShape& shape);

  std::unique_ptr<Parts> parts_;
};

// c[rows, columns] = a[rows, depth] x b[depth, columns]. `a` is dense, and the
// rows of `b` and `c` are `stride` apart.
absl::Status Multiply(int64_t rows, int64_t columns, int64_t depth,
                      const float* a, const float* b, float* c, int64_t stride);

}  // namespace inferry::cpu::onednn

#endif  // ENGINE_BACKENDS_CPU_ONEDNN_ONEDNN_H_
