#include "engine/backends/cpu/matmul/packed_matrix.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "engine/backends/cpu/conv/subsample.h"
#include "engine/backends/cpu/instruction_sets.h"
#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/matmul/panels.h"
#include "engine/backends/cpu/neon/half_tiles.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/checkpoint.h"
#include "engine/base/status.h"
#include "engine/tensor/deferred.h"
#include "engine/weights/weight_packer.h"

namespace inferry::cpu {
namespace {

constexpr int64_t kMaxSliceDepth = 384;

// The product goes through the depth in slices, so that a slice of the rows and
// two of the weights stay in the second-level cache.
int64_t SliceCount(int64_t depth) { return CeilDiv(depth, kMaxSliceDepth); }

// Slices hold whole lines of the cache, and start where a Scatter may.
Range SliceOf(int64_t depth, int64_t slices, int64_t index) {
  constexpr int64_t kUnit = 48;
  // Dividing takes as long as a tile of a small layer.
  if (slices == 1) return {0, depth};
  const Range units = PartOf(CeilDiv(depth, kUnit), slices, index);
  return {units.begin * kUnit, std::min(units.end * kUnit, depth)};
}

// It goes by the layer alone, so that a row's bits do not depend on the others.
bool SuitsDots(const DenseLayer& layer, const simd::Scatter& scatter) {
  if (!layer.narrow) return false;
  // In multiply-adds of vectors.
  constexpr int64_t kSumOfLanesCost = 8;
  const int64_t depth = layer.weights.depth();
  const int64_t run = scatter.depth_offsets != nullptr ? scatter.run : depth;
  const int64_t steps = depth / run * CeilDiv(run, layer.weights.lanes());
  return layer.weights.columns() * (steps + kSumOfLanesCost) < depth * 3 / 4;
}

// Takes the first of `panels` several at a time, and returns the rest.
Range MultiplyOneRow(const DenseLayer& layer, Range panels, const float* x,
                     simd::ConstMatrix residual, simd::Matrix out) {
  const PackedMatrix& weights = layer.weights;
  const int64_t width = simd::kRowVectors * weights.lanes();
  const int64_t each = width / weights.Panel(0).stride;
  std::array<float, simd::kRowVectors * simd::kLineFloats> sums;
  for (; panels.size() >= each; panels.begin += each) {
    const int64_t first = weights.ColumnsOf(panels.begin).begin;
    if (first + width > weights.columns()) break;
    simd::MultiplyRow({weights.depth(), x, weights.Panel(panels.begin).data,
                       layer.bias.Panel(panels.begin).data, sums.data()});
    simd::ApplyTail(layer.tail, {1,
                                 width,
                                 {sums.data(), width},
                                 residual.from(0, first),
                                 out.from(0, first),
                                 first});
  }
  return panels;
}

// As DenseLayer::Multiply. Some rows at a time are rounded once for all panels.
[[maybe_unused]] void MultiplyHalves(const DenseLayer& layer, int64_t rows,
                                     Range panels, const LeftOperand& x,
                                     simd::ConstMatrix residual,
                                     simd::Matrix out, float* scratch) {
  constexpr int64_t kRowsAtOnce = 8 * simd::kTileRows;
  alignas(kTensorAlignment) std::array<uint16_t, kRowsAtOnce * kMaxSliceDepth>
      rounded;
  const PackedMatrix& weights = layer.weights;
  const int64_t slices = SliceCount(weights.depth());
  const int64_t width = weights.Panel(0).stride;
  for (int64_t row = 0; row < rows; row += kRowsAtOnce) {
    const int64_t count = std::min(kRowsAtOnce, rows - row);
    for (int64_t slice = 0; slice < slices; ++slice) {
      const Range depth = SliceOf(weights.depth(), slices, slice);
      LeftOperand part = x;
      if (x.scatter.depth_offsets != nullptr) {
        part.scatter.row_offsets += row;
        part.scatter.depth_offsets += depth.begin;
      } else {
        part.matrix = x.matrix.from(row, depth.begin);
      }
      neon::RoundRows(layer.factors, count, depth.size(), part.matrix,
                      part.scatter, rounded.data());
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const simd::ConstMatrix right = weights.Panel(panel);
        const simd::Matrix sums = {
            scratch + (slices > 1 ? panel - panels.begin : 0) * count * width,
            width};
        neon::MultiplyHalves(
            layer.factors,
            {count, right.stride, neon::PaddedDepth(depth.size()),
             rounded.data(),
             reinterpret_cast<const uint16_t*>(right.row(depth.begin / 2)),
             slice == 0 ? simd::ConstMatrix{layer.bias.Panel(panel).data, 0}
                        : simd::ConstMatrix{sums.data, width},
             sums});
        if (slice + 1 < slices) continue;
        const Range columns = weights.ColumnsOf(panel);
        simd::ApplyTail(
            layer.tail,
            {count, columns.size(), sums, residual.from(row, columns.begin),
             out.from(row, columns.begin), columns.begin});
      }
    }
  }
}

}  // namespace

absl::StatusOr<PackedMatrix> PackedMatrix::Of(const Tensor& filters,
                                              int64_t depth,
                                              const std::string& layout,
                                              FillPanel fill) {
  const simd::Registers registers = simd::RegistersInUse();
  PackedMatrix matrix;
  matrix.depth_ = matrix.panel_rows_ = depth;
  matrix.columns_ = filters.shape().front();
  matrix.lanes_ = registers.lanes;
  matrix.panel_columns_ = registers.panel_columns;
  matrix.panel_count_ = CeilDiv(matrix.columns_, registers.panel_columns);
  const auto pack = [matrix, fill = std::move(fill)](const Tensor& source,
                                                     BlockWriter& writer) {
    const int64_t length = source.size() / matrix.columns_;
    return ForEachPart(source, matrix.panel_columns_, [&](const Tensor& part) {
      const int64_t columns = part.shape().front();
      for (int64_t first = 0; first < columns; first += matrix.panel_columns_) {
        const int64_t count = std::min(matrix.panel_columns_, columns - first);
        const int64_t stride = matrix.Padded(count);
        ASSIGN_OR_RETURN(std::byte* const panel,
                         writer.Next(matrix.depth_ * stride * sizeof(float)));
        fill(part.values<float>().data() + first * length, count,
             {reinterpret_cast<float*>(panel), stride});
      }
      return absl::OkStatus();
    });
  };
  ASSIGN_OR_RETURN(matrix.block_,
                   WeightPacker::Later(layout, filters, matrix.bytes(), pack));
  return matrix;
}

absl::StatusOr<PackedMatrix> PackedMatrix::OfFilters(const Tensor& filters) {
  const int64_t depth = filters.size() / filters.shape().front();
  return Of(filters, depth, "panels",
            [depth](const float* from, int64_t count, simd::Matrix to) {
              PackPanel({from, 1}, depth, depth, count, to);
            });
}

absl::StatusOr<PackedMatrix> PackedMatrix::OfHalves(const Tensor& filters,
                                                    DType half) {
  const int64_t depth = filters.size() / filters.shape().front();
  const auto fill = [=](const float* from, int64_t count, simd::Matrix to) {
    if constexpr (kIsArm)
      neon::PackHalves(half, from, count, depth, to.stride,
                       reinterpret_cast<uint16_t*>(to.data));
  };
  ASSIGN_OR_RETURN(PackedMatrix matrix,
                   Of(filters, neon::PaddedDepth(depth) / 2,
                      absl::StrCat("panels of ", NameOf(half)), fill));
  matrix.depth_ = depth;
  return matrix;
}

bool DenseLayer::Runs(const Graph& graph, const Node& node) {
  const auto* op = node.as<op::Conv>();
  return op != nullptr && HasConstantWeights(graph, node) &&
         IsPointwise(op->window) && op->groups == 1;
}

absl::StatusOr<DenseLayer> DenseLayer::Of(const Graph& graph, const Node& node,
                                          DType factors) {
  return Of(graph, node, factors, *graph.constant(node.inputs[1]));
}

absl::StatusOr<DenseLayer> DenseLayer::Of(const Graph& graph, const Node& node,
                                          DType factors,
                                          const Tensor& filters) {
  const op::Conv& op = *node.as<op::Conv>();
  DenseLayer layer = {
      .tail = simd::Tail(op), .has_residual = op.residual, .factors = factors};
  ASSIGN_OR_RETURN(layer.weights,
                   factors == DType::kF32
                       ? PackedMatrix::OfFilters(filters)
                       : PackedMatrix::OfHalves(filters, factors));
  ASSIGN_OR_RETURN(layer.bias,
                   PackedMatrix::OfFilters(*graph.constant(node.inputs[2])));
  if (op.groups > 1) {
    layer.group_panels = layer.weights.panel_count() / op.groups;
    layer.group_channels = filters.shape().back();
  }
  if (factors == DType::kF32 && layer.weights.columns() < layer.weights.lanes())
    layer.narrow = filters;
  return layer;
}

const char* DenseLayer::MethodOr(const char* method) const {
  if (factors == DType::kF32) return method;
  return factors == DType::kF16 ? "packed f16" : "packed bf16";
}

int64_t DenseLayer::ScratchSize(int64_t rows, int64_t panels) const {
  const int64_t unfinished = SliceCount(weights.depth()) > 1 ? panels : 0;
  return (1 + unfinished) * rows * weights.Panel(0).stride;
}

absl::Status DenseLayer::MultiplyLong(int64_t rows, Range panels, LeftOperand x,
                                      simd::ConstMatrix residual,
                                      simd::Matrix out, float* scratch) const {
  // Fewer would not pay for reading the weights.
  constexpr int64_t kMinPieceRows = 256;
  if (rows < 2 * kMinPieceRows) {
    Multiply(rows, panels, x, residual, out, scratch);
    return absl::OkStatus();
  }
  const int64_t row_products =
      weights.depth() * panels.size() * weights.Panel(0).stride;
  const int64_t pieces = std::clamp<int64_t>(
      rows * row_products / kMaxTaskProducts, 1, rows / kMinPieceRows);
  for (int64_t i = 0; i < pieces; ++i) {
    if (i > 0) RETURN_IF_ERROR(Checkpoint());
    const Range piece = PartOf(rows, pieces, i);
    const int64_t count = piece.size();
    Multiply(count, panels, x, residual.from(piece.begin, 0),
             out.from(piece.begin, 0), scratch);
    if (x.scatter.depth_offsets != nullptr) {
      x.scatter.row_offsets += count;
    } else {
      x.matrix = x.matrix.from(count, 0);
    }
  }
  return absl::OkStatus();
}

void DenseLayer::Multiply(int64_t rows, Range panels, const LeftOperand& x,
                          simd::ConstMatrix residual, simd::Matrix out,
                          float* scratch) const {
  if constexpr (kIsArm) {
    if (factors != DType::kF32)
      return MultiplyHalves(*this, rows, panels, x, residual, out, scratch);
  }
  if (SuitsDots(*this, x.scatter)) {
    const simd::Matrix sums = {scratch, weights.columns()};
    simd::MultiplyDots({rows, weights.columns(), weights.depth(), x.matrix,
                        x.scatter, narrow->values<float>().data(),
                        bias.Panel(0).data, sums});
    simd::ApplyTail(tail, {rows, weights.columns(), sums, residual, out, 0});
    return;
  }
  const bool is_scattered = x.scatter.depth_offsets != nullptr;
  if (rows == 1 && !is_scattered)
    panels = MultiplyOneRow(*this, panels, x.matrix.data, residual, out);
  const int64_t slices = SliceCount(weights.depth());
  const int64_t width = weights.Panel(0).stride;
  const bool in_registers = tail.FitsInRegisters();
  for (int64_t slice = 0; slice < slices; ++slice) {
    const Range depth = SliceOf(weights.depth(), slices, slice);
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const Range columns = weights.ColumnsOf(panel);
      const simd::ConstMatrix right = weights.Panel(panel).from(depth.begin, 0);
      float* unfinished =
          scratch + (slices > 1 ? 1 + panel - panels.begin : 0) * rows * width;
      simd::PanelProduct product = {
          rows,
          columns.size(),
          depth.size(),
          x.matrix.from(0, is_scattered ? 0 : depth.begin),
          right.data,
          slice == 0 ? simd::ConstMatrix{bias.Panel(panel).data, 0}
                     : simd::ConstMatrix{unfinished, width}};
      if (is_scattered) {
        product.scatter = x.scatter;
        product.scatter.depth_offsets += depth.begin;
        if (group_panels > 0)
          product.left.data += panel / group_panels * group_channels;
      }
      if (panel + 1 < panels.end) {
        product.upcoming = weights.Panel(panel + 1).row(depth.begin);
      } else if (slice + 1 < slices) {
        product.upcoming = weights.Panel(panels.begin).row(depth.end);
      } else if (panels.end < weights.panel_count()) {
        product.upcoming = weights.Panel(panels.end).data;
      }
      const simd::ConstMatrix added = residual.from(0, columns.begin);
      const simd::Matrix target = out.from(0, columns.begin);
      if (slice + 1 < slices) {
        product.columns = right.stride;
        product.out = {unfinished, width};
        simd::MultiplyPanel(product);
      } else if (in_registers) {
        product.out = target;
        product.first = tail.First(columns.begin);
        product.residual = added;
        product.last = tail.Last();
        simd::MultiplyPanel(product);
      } else {
        product.out = {scratch, columns.size()};
        simd::MultiplyPanel(product);
        simd::ApplyTail(tail, {rows, columns.size(), product.out, added, target,
                               columns.begin});
      }
    }
  }
}

}  // namespace inferry::cpu
