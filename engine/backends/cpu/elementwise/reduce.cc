// Reductions over any axes, of a tensor or of arithmetic that is never stored.
// Pieces are reduced in their own type, and their totals in f64.

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/backends/cpu/elementwise/elementwise_chain.h"
#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/matmul/packed_matrix.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// With few outputs, the terms are shared out too. The number of parts follows
// from the sizes alone, so that the threads do not change the bits.
constexpr int64_t kWantedTasks = 64;
// The most outputs that a piece adds to.
constexpr int64_t kTileOutputs = 64;

using Offsets = std::array<int64_t, Block::kMaxInputs>;

// Either the kept axes or the reduced ones, with the last cut into tiles.
class AxisGroup {
 public:
  void Append(int64_t size, const Offsets& strides) {
    bool merges = !axes_.empty();
    for (size_t k = 0; merges && k < strides.size(); ++k) {
      merges = axes_.back().strides[k] == strides[k] * size;
    }
    if (merges) {
      axes_.back() = {axes_.back().size * size, strides};
    } else {
      axes_.push_back({size, strides});
    }
    size_ *= size;
  }

  // Call it once, after the last Append.
  void CutInto(int64_t most) {
    if (axes_.empty()) axes_.push_back({1, {}});
    const int64_t length = std::max<int64_t>(axes_.back().size, 1);
    tile_ = std::min(most, length);
    tiles_along_ = CeilDiv(length, tile_);
    tile_count_ = size_ / length * tiles_along_;
  }

  int64_t size() const { return size_; }
  int64_t tile() const { return tile_; }
  int64_t tile_count() const { return tile_count_; }
  const Offsets& steps() const { return axes_.back().strides; }

  // Adds a tile's place to `offsets`, and returns its positions in the group.
  Range Locate(int64_t index, Offsets& offsets) const {
    const int64_t length = axes_.back().size;
    const int64_t first = index % tiles_along_ * tile_;
    index /= tiles_along_;
    const int64_t begin = index * length + first;
    for (size_t k = 0; k < offsets.size(); ++k)
      offsets[k] += first * steps()[k];
    for (size_t axis = axes_.size() - 1; axis-- > 0;) {
      const auto& [size, strides] = axes_[axis];
      const int64_t position = index % size;
      index /= size;
      for (size_t k = 0; k < offsets.size(); ++k) {
        offsets[k] += position * strides[k];
      }
    }
    return {begin, begin + std::min(tile_, length - first)};
  }

 private:
  struct Axis {
    int64_t size;
    Offsets strides;
  };

  std::vector<Axis> axes_;
  int64_t size_ = 1;
  int64_t tile_ = 1;
  int64_t tiles_along_ = 1;
  int64_t tile_count_ = 0;
};

template <typename T>
class Reduction {
 public:
  Reduction(const op::Reduce& op, ElementwiseChain chain, const Shape& shape,
            std::span<const StridedLoop::Operand> sources)
      : kind_(op.kind), chain_(std::move(chain)) {
    for (size_t k = 0; k < sources.size(); ++k) starts_[k] = sources[k].start;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] == 1) continue;
      Offsets strides = {};
      for (size_t k = 0; k < sources.size(); ++k) {
        strides[k] = sources[k].strides[axis];
      }
      reduces_columns_ = std::ranges::count(op.axes, axis) > 0;
      (reduces_columns_ ? terms_ : outputs_).Append(shape[axis], strides);
    }
    if (reduces_columns_) {
      terms_.CutInto(chain_.piece_size());
      outputs_.CutInto(
          std::min(chain_.piece_size() / terms_.tile(), kTileOutputs));
    } else {
      outputs_.CutInto(kTileOutputs);
      terms_.CutInto(chain_.piece_size() / outputs_.tile());
    }
    const int64_t worthwhile = outputs_.tile() * terms_.size() / (2 * kGrain);
    parts_ = std::max<int64_t>(std::min({kWantedTasks / outputs_.tile_count(),
                                         worthwhile, terms_.tile_count()}),
                               1);
  }

  absl::Status operator()(const RunArgs& run) const {
    const int64_t partial_count = parts_ > 1 ? parts_ * outputs_.size() : 0;
    return WithLaunchScratch(
        partial_count * sizeof(double), [&](std::byte* scratch) {
          return RunParts(run, reinterpret_cast<double*>(scratch));
        });
  }

 private:
  absl::Status RunParts(const RunArgs& run, double* partials) const {
    T* y = run.outputs[0].host<T>();
    const auto buffers = chain_.BuffersOf(run);
    const auto run_tasks = [&](int64_t begin, int64_t end) -> absl::Status {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t part = task % parts_;
        std::array<double, kTileOutputs> totals;
        ASSIGN_OR_RETURN(
            const Range outputs,
            Total(task / parts_, PartOf(terms_.tile_count(), parts_, part),
                  buffers, totals.data()));
        if (parts_ == 1) {
          Store(totals.data(), outputs.size(), y + outputs.begin);
        } else {
          std::copy_n(totals.data(), outputs.size(),
                      partials + part * outputs_.size() + outputs.begin);
        }
      }
      return absl::OkStatus();
    };
    absl::Status status =
        RunRanges(run, outputs_.tile_count() * parts_,
                  outputs_.tile() * terms_.size() / parts_, run_tasks);
    if (parts_ == 1 || !status.ok()) return status;
    for (int64_t part = 1; part < parts_; ++part) {
      Combine(partials + part * outputs_.size(), outputs_.size(), partials);
    }
    Store(partials, outputs_.size(), y);
    return absl::OkStatus();
  }

  // Reduces some tiles of terms for one tile of outputs, which it returns.
  absl::StatusOr<Range> Total(int64_t tile, Range term_tiles,
                              std::span<const Buffer> buffers,
                              double* totals) const {
    Offsets starts = starts_;
    const Range outputs = outputs_.Locate(tile, starts);
    std::fill_n(totals, outputs.size(), simd::IdentityOf(kind_));
    const AxisGroup& rows = reduces_columns_ ? outputs_ : terms_;
    const AxisGroup& columns = reduces_columns_ ? terms_ : outputs_;
    Pacer pacer;
    for (int64_t i = term_tiles.begin; i < term_tiles.end; ++i) {
      Offsets offsets = starts;
      const int64_t terms = terms_.Locate(i, offsets).size();
      Block piece = {reduces_columns_ ? outputs.size() : terms,
                     reduces_columns_ ? terms : outputs.size()};
      for (size_t k = 0; k < chain_.inputs.size(); ++k) {
        piece.in[k] = {
            reinterpret_cast<std::byte*>(buffers[k].host<T>() + offsets[k]),
            rows.steps()[k], columns.steps()[k]};
      }
      chain_.Evaluate(piece, [&](const Strided& values) {
        std::array<T, kTileOutputs> reduced;
        simd::Reduce(
            kind_, reduces_columns_, piece.rows, piece.columns,
            simd::MatrixOf<const T>{values.row<T>(0), values.row_stride},
            reduced.data());
        Combine(reduced.data(), outputs.size(), totals);
      });
      RETURN_IF_ERROR(pacer.Spend(terms * outputs.size()));
    }
    return outputs;
  }

  template <typename From>
  void Combine(const From* values, int64_t count, double* totals) const {
    if (kind_ == ReduceKind::kSum || kind_ == ReduceKind::kMean) {
      for (int64_t i = 0; i < count; ++i) totals[i] += values[i];
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      const double value = values[i];
      if (kind_ == ReduceKind::kProduct) {
        totals[i] *= value;
      } else if (std::isnan(value) ||
                 (kind_ == ReduceKind::kMin ? value < totals[i]
                                            : value > totals[i])) {
        totals[i] = value;
      }
    }
  }

  void Store(const double* totals, int64_t count, T* y) const {
    const double divisor = kind_ == ReduceKind::kMean ? terms_.size() : 1;
    for (int64_t i = 0; i < count; ++i) y[i] = totals[i] / divisor;
  }

  ReduceKind kind_;
  ElementwiseChain chain_;
  Offsets starts_ = {};
  AxisGroup outputs_;
  AxisGroup terms_;
  bool reduces_columns_ = true;  // Whether the innermost axis is reduced.
  int64_t parts_;
};

}  // namespace

Launch ReductionLaunch(const op::Reduce& op, ElementwiseChain chain,
                       const Shape& shape,
                       std::span<const StridedLoop::Operand> sources) {
  const size_t bytes =
      sizeof(Reduction<float>) + shape.size() * sizeof(Offsets) +
      chain.instructions.size() * sizeof(ElementwiseChain::Instruction);
  if (chain.dtype == DType::kF32) {
    return {Reduction<float>(op, std::move(chain), shape, sources), bytes};
  }
  return {Reduction<double>(op, std::move(chain), shape, sources), bytes};
}

Prepared PrepareReduce(const Graph& graph, const Node& node) {
  if (!IsAllF32OrF64(graph, node)) return std::nullopt;
  return Kernel{[](const BindArgs& args) -> absl::StatusOr<Launch> {
    const TensorType& input = args.inputs[0];
    return ReductionLaunch(std::get<op::Reduce>(args.op), {input.dtype, {0}},
                           input.shape,
                           std::array{StridedLoop::Broadcasting(input)});
  }};
}

}  // namespace inferry::cpu
