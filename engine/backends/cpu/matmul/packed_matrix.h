// Constant weights in the order that simd::MultiplyPanel reads them, and their
// product with any number of rows.

#ifndef ENGINE_BACKENDS_CPU_MATMUL_PACKED_MATRIX_H_
#define ENGINE_BACKENDS_CPU_MATMUL_PACKED_MATRIX_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "engine/backends/backend.h"
#include "engine/backends/cpu/range.h"
#include "engine/backends/cpu/simd/products.h"
#include "engine/backends/cpu/simd/simd.h"
#include "engine/graph/graph.h"
#include "engine/weights/packed_block.h"

namespace inferry::cpu {

// An f32 buffer as the lines of its last axis, which has `length` elements.
inline simd::ConstMatrix LinesOf(Buffer buffer, int64_t length) {
  return {buffer.host<float>(), buffer.pitch > 0 ? buffer.pitch : length};
}
inline simd::Matrix OutputLines(const RunArgs& run, int64_t length) {
  return {run.outputs[0].host<float>(), LinesOf(run.outputs[0], length).stride};
}

// A depth x columns matrix cut into panels of columns, each stored row by row
// and padded with zeros to whole vectors. Copies share the data, which exists
// once the WeightPacker has finished; after that it is thread-safe.
class PackedMatrix {
 public:
  // Writes the panel of the `count` filters at `from`. It starts as zeros.
  using FillPanel =
      std::function<void(const float* from, int64_t count, simd::Matrix panel)>;

  // From a tensor whose first axis is the columns. `layout` names `fill`.
  static absl::StatusOr<PackedMatrix> Of(const Tensor& filters, int64_t depth,
                                         const std::string& layout,
                                         FillPanel fill);
  // The same, with each column's elements in their order.
  static absl::StatusOr<PackedMatrix> OfFilters(const Tensor& filters);
  // As neon::MultiplyHalves reads them. A row of a panel holds two of the
  // depth.
  static absl::StatusOr<PackedMatrix> OfHalves(const Tensor& filters,
                                               DType half);

  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t lanes() const { return lanes_; }
  int64_t panel_count() const { return panel_count_; }
  size_t bytes() const {
    return panel_rows_ * Padded(columns_) * sizeof(float);
  }

  Range ColumnsOf(int64_t panel) const {
    return {panel * panel_columns_,
            std::min((panel + 1) * panel_columns_, columns_)};
  }
  simd::ConstMatrix Panel(int64_t panel) const {
    const Range columns = ColumnsOf(panel);
    return {reinterpret_cast<const float*>(block_->data.get()) +
                columns.begin * panel_rows_,
            Padded(columns.size())};
  }

 private:
  int64_t Padded(int64_t count) const { return (count + lanes_ - 1) & -lanes_; }

  int64_t depth_ = 0;
  int64_t panel_rows_ = 0;
  int64_t columns_ = 0;
  int64_t lanes_ = 1;
  int64_t panel_columns_ = 1;
  int64_t panel_count_ = 0;
  std::shared_ptr<const PackedBlock> block_;
};

// A matrix, or one scattered over a map as simd::PanelProduct allows.
struct LeftOperand {
  simd::ConstMatrix matrix;
  simd::Scatter scatter;
};

// A convolution as one product, with its fused tail. Thread-safe.
struct DenseLayer {
  // Whether `node` is a dense or pointwise layer, in f32 and with constant
  // weights.
  static bool Runs(const Graph& graph, const Node& node);
  // For any Conv with such weights, whose groups have whole panels. 16-bit
  // `factors` need one group, and what neon::Multiplies says.
  static absl::StatusOr<DenseLayer> Of(const Graph& graph, const Node& node,
                                       DType factors = DType::kF32);
  // With its filters in another order.
  static absl::StatusOr<DenseLayer> Of(const Graph& graph, const Node& node,
                                       DType factors, const Tensor& filters);

  // For reports: the type of 16-bit factors, or else `method`.
  const char* MethodOr(const char* method) const;
  size_t bytes() const {
    return weights.bytes() + bias.bytes() + (narrow ? narrow->byte_size() : 0);
  }
  // Floats of scratch for Multiply.
  int64_t ScratchSize(int64_t rows, int64_t panels) const;

  // Fills the columns of `panels` in `out`, which may be `residual`.
  void Multiply(int64_t rows, Range panels, const LeftOperand& x,
                simd::ConstMatrix residual, simd::Matrix out,
                float* scratch) const;
  // The same for any number of rows, with checkpoints between pieces of them.
  absl::Status MultiplyLong(int64_t rows, Range panels, LeftOperand x,
                            simd::ConstMatrix residual, simd::Matrix out,
                            float* scratch) const;

  PackedMatrix weights;
  PackedMatrix bias;  // One row.
  simd::Tail tail;
  bool has_residual = false;
  DType factors = DType::kF32;
  // Of a grouped layer: the panels of a group, and the channels that it reads.
  int64_t group_panels = 0;
  int64_t group_channels = 0;
  // The filters themselves, if they are fewer than a vector's lanes.
  std::optional<Tensor> narrow;
};

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_MATMUL_PACKED_MATRIX_H_
