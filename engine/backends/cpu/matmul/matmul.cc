// Products of two tensors that both change from run to run. The passes turn a
// product with constant weights into a Conv, whose weights are packed once.

#include <algorithm>
#include <type_traits>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/matmul/panels.h"
#include "engine/backends/cpu/onednn/onednn.h"
#include "engine/backends/cpu/simd/doubles.h"
#include "engine/backends/cpu/subnormals.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// Matrices are cut until there are this many tasks, or they get too small.
constexpr int64_t kWantedTasks = 16;
constexpr int64_t kMinTaskProducts = int64_t{1} << 19;
// A tile has no checkpoint. Smaller ones would repack their operands too often.
constexpr int64_t kMaxTileProducts = 8 * kMaxTaskProducts;
constexpr int64_t kTileMultiple = 16;
// Fewer rows do not pay for packing the right operand.
constexpr int64_t kMinPackedRows = 2 * simd::kTileRows;
// Fewer columns leave a panel's lanes idle.
constexpr int64_t kMinPackedColumns = 8;

// The right operand is packed a piece at a time, which stays in the cache.
absl::Status MultiplyPacked(int64_t rows, int64_t columns, int64_t depth,
                            simd::ConstMatrix a, simd::ConstMatrix b,
                            simd::Matrix out) {
  constexpr int64_t kPieceSide = 256;
  constexpr int64_t kBlockRows = 8 * simd::kTileRows;
  ASSIGN_OR_RETURN(std::byte* const scratch,
                   ThreadScratch(kPieceSide * kPieceSide * sizeof(float)));
  for (int64_t c = 0; c < columns; c += kPieceSide) {
    for (int64_t k = 0; k < depth; k += kPieceSide) {
      Panels piece(std::min(kPieceSide, depth - k),
                   std::min(kPieceSide, columns - c));
      piece.Pack(b.from(k, c), 1, 1, reinterpret_cast<float*>(scratch));
      for (int64_t r = 0; r < rows; r += kBlockRows) {
        const simd::Matrix block = out.from(r, c);
        piece.Multiply(std::min(kBlockRows, rows - r), a.from(r, k),
                       {k == 0 ? nullptr : block.data, block.stride}, block);
      }
    }
  }
  return absl::OkStatus();
}

// The right operand is transposed a piece at a time, which stays in the cache.
absl::Status MultiplyDoubles(int64_t rows, int64_t columns, int64_t depth,
                             simd::MatrixOf<const double> a,
                             simd::MatrixOf<const double> b,
                             simd::MatrixOf<double> out) {
  if (b.stride == 1) {
    simd::Multiply({rows, 1, depth, a, {b.data, depth}, out});
    return absl::OkStatus();
  }
  const int64_t most = std::min(columns, simd::RightRowsInCache(depth));
  // An odd number of lines keeps the rows out of one set of the cache.
  const int64_t stride = (CeilDiv(depth, 8) | 1) * 8;
  ASSIGN_OR_RETURN(std::byte* const scratch,
                   ThreadScratch(most * stride * sizeof(double)));
  const simd::MatrixOf<double> piece = {reinterpret_cast<double*>(scratch),
                                        stride};
  for (int64_t first = 0; first < columns; first += most) {
    const int64_t count = std::min(most, columns - first);
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t c = 0; c < count; ++c) piece.row(c)[k] = b.row(k)[first + c];
    }
    simd::Multiply(
        {rows, count, depth, a, {piece.data, stride}, out.from(0, first)});
  }
  return absl::OkStatus();
}

template <typename T>
class MatMul {
 public:
  explicit MatMul(const BindArgs& args)
      : a_(args.inputs[0].shape),
        b_(args.inputs[1].shape),
        batch_(args.outputs[0].shape.begin(), args.outputs[0].shape.end() - 2),
        rows_(a_[batch_.size()]),
        depth_(a_.back()),
        columns_(b_.back()) {
    if (Product(b_, 0, batch_.size()) == 1) {
      rows_ *= ElementCount(batch_);
      batch_.clear();
    }
    tile_rows_ = rows_;
    tile_columns_ = columns_;
    while (tile_products() > kMaxTileProducts ||
           (tile_count() < kWantedTasks &&
            tile_products() >= 2 * kMinTaskProducts)) {
      int64_t& longer = tile_rows_ > tile_columns_ ? tile_rows_ : tile_columns_;
      if (longer < 2 * kTileMultiple) break;
      longer = CeilDiv(longer, 2 * kTileMultiple) * kTileMultiple;
    }
  }

  absl::Status operator()(const RunArgs& run) const {
    if (depth_ == 0) {
      std::fill_n(run.outputs[0].host<T>(),
                  ElementCount(batch_) * rows_ * columns_, 0);
      return absl::OkStatus();
    }
    // A product costs about as much as moving a sixteenth of an element.
    return RunRanges(run, tile_count(), tile_products() / 16,
                     [&](int64_t begin, int64_t end) {
                       absl::Status status;
                       for (int64_t i = begin; i < end; ++i)
                         status.Update(RunTile(run, i));
                       return status;
                     });
  }

 private:
  int64_t tile_products() const { return tile_rows_ * tile_columns_ * depth_; }
  int64_t tile_count() const {
    return ElementCount(batch_) * CeilDiv(rows_, tile_rows_) *
           CeilDiv(columns_, tile_columns_);
  }

  // Which matrix of an operand of `shape` goes into `matrix` of the output.
  int64_t SourceMatrix(const Shape& shape, int64_t matrix) const {
    int64_t source = 0;
    int64_t stride = 1;
    for (size_t axis = batch_.size(); axis-- > 0; matrix /= batch_[axis]) {
      if (shape[axis] != 1) source += matrix % batch_[axis] * stride;
      stride *= shape[axis];
    }
    return source;
  }

  absl::Status RunTile(const RunArgs& run, int64_t tile) const {
    const int64_t across = CeilDiv(columns_, tile_columns_);
    const int64_t down = CeilDiv(rows_, tile_rows_);
    const int64_t column = tile % across * tile_columns_;
    const int64_t row = tile / across % down * tile_rows_;
    const int64_t matrix = tile / across / down;
    const int64_t rows = std::min(tile_rows_, rows_ - row);
    const int64_t columns = std::min(tile_columns_, columns_ - column);
    const T* a = run.inputs[0].host<T>() +
                 (SourceMatrix(a_, matrix) * rows_ + row) * depth_;
    const T* b = run.inputs[1].host<T>() +
                 SourceMatrix(b_, matrix) * depth_ * columns_ + column;
    T* out =
        run.outputs[0].host<T>() + (matrix * rows_ + row) * columns_ + column;
    if constexpr (std::is_same_v<T, double>) {
      return MultiplyDoubles(rows, columns, depth_, {a, depth_}, {b, columns_},
                             {out, columns_});
    } else {
      if (a_[a_.size() - 2] < kMinPackedRows || columns_ < kMinPackedColumns)
        return onednn::Multiply(rows, columns, depth_, a, b, out, columns_);
      [[maybe_unused]] const SubnormalsAsZero fast;
      return MultiplyPacked(rows, columns, depth_, {a, depth_}, {b, columns_},
                            {out, columns_});
    }
  }

  Shape a_;
  Shape b_;
  Shape batch_;
  int64_t rows_;
  int64_t depth_;
  int64_t columns_;
  int64_t tile_rows_;
  int64_t tile_columns_;
};

}  // namespace

Prepared PrepareMatMul(const Graph& graph, const Node& node) {
  if (!IsAllF32OrF64(graph, node)) return std::nullopt;
  return Kernel{[](const BindArgs& args) -> absl::StatusOr<Launch> {
    if (args.outputs[0].dtype == DType::kF64)
      return Launch{MatMul<double>(args), sizeof(MatMul<double>)};
    return Launch{MatMul<float>(args), sizeof(MatMul<float>)};
  }};
}

}  // namespace inferry::cpu
