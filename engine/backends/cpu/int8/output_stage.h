// What follows the sums of an operation on levels. Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_INT8_OUTPUT_STAGE_H_
#define ENGINE_BACKENDS_CPU_INT8_OUTPUT_STAGE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/backends/backend.h"
#include "engine/backends/cpu/range.h"
#include "engine/backends/cpu/simd/levels.h"

namespace inferry::cpu {

// A u8 buffer as the lines of its last axis, which has `length` elements.
inline simd::Levels LevelsOf(Buffer buffer, int64_t length) {
  return {buffer.host<uint8_t>(), buffer.pitch > 0 ? buffer.pitch : length};
}

// Multiplies by `factor`, applies a `clamp` if there is one, and quantizes.
simd::OutputStage StageTo(const Quantization& levels,
                          const std::optional<op::Unary>& clamp,
                          double factor = 1);

// Layers of up to so many channels may treat up to so many pixels as one.
inline constexpr int64_t kMaxBundledChannels = 40;
inline constexpr int64_t kMaxBundle = 16;

// The tail of an IntegerConv. Immutable.
class ConvTail {
 public:
  // Empty unless its levels are u8, and any activation but a clamp stands
  // alone.
  static std::optional<ConvTail> Of(const Graph& graph, const Node& node);

  using Sums = absl::FunctionRef<void(const simd::OutputStage&,
                                      const simd::OutputColumns&)>;

  // Bytes of scratch for a block of so many results.
  size_t ScratchBytes(int64_t count) const {
    return activation_ ? count * sizeof(float) : 0;
  }

  // The run's own operands, for rows of `channels`.
  simd::OutputColumns Locate(const RunArgs& run, int64_t channels) const;
  // Has `sums` fill a block of `all`.
  void Run(const simd::OutputColumns& all, Range rows, Range columns,
           std::byte* scratch, Sums sums) const;

  bool is_scaled() const { return stage_.dtype != DType::kI32; }

 private:
  static std::optional<ConvTail> Of(const op::IntegerConv& op);

  simd::OutputStage stage_;
  std::vector<float> scales_;  // For f64 ones.
  // Three rows, in which the channels repeat as often as a vector could need.
  std::vector<int32_t> fixed_;
  // One that the stage cannot apply. The stage then gives f32.
  std::optional<op::Unary> activation_;
  std::optional<Quantization> output_;
};

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_INT8_OUTPUT_STAGE_H_
