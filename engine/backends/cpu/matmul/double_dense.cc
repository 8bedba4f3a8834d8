// Dense layers in f64, as classical models have them. Their filters need no
// packing.

#include <algorithm>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/simd/doubles.h"
#include "engine/backends/cpu/tasks.h"

namespace inferry::cpu {
namespace {

constexpr int64_t kBlockRows = 48;

class DoubleDense {
 public:
  explicit DoubleDense(const BindArgs& args)
      : op_(std::get<op::Conv>(args.op)),
        depth_(args.inputs[0].shape.back()),
        columns_(args.outputs[0].shape.back()),
        rows_(ElementCount(args.outputs[0].shape) / columns_),
        width_(std::min(columns_, simd::RightRowsInCache(depth_))) {}

  absl::Status operator()(const RunArgs& run) const {
    const int64_t down = CeilDiv(rows_, kBlockRows);
    const int64_t products = std::min(rows_, kBlockRows) * width_ * depth_;
    return RunRanges(run, down * CeilDiv(columns_, width_), products / 8,
                     [&](int64_t begin, int64_t end) {
                       for (int64_t i = begin; i < end; ++i)
                         RunBlock(i % down * kBlockRows, i / down * width_,
                                  run);
                       return absl::OkStatus();
                     });
  }

 private:
  void RunBlock(int64_t row, int64_t column, const RunArgs& run) const {
    const int64_t rows = std::min(kBlockRows, rows_ - row);
    const int64_t count = std::min(width_, columns_ - column);
    const int64_t first = row * columns_ + column;
    double* const out = run.outputs[0].host<double>();
    simd::Multiply({rows,
                    count,
                    depth_,
                    {run.inputs[0].host<double>() + row * depth_, depth_},
                    {run.inputs[1].host<double>() + column * depth_, depth_},
                    {out + first, columns_}});
    for (int64_t at = first; at < first + rows * columns_; at += columns_) {
      double* const y = out + at;
      const auto add = [&](const double* x) {
        for (int64_t c = 0; c < count; ++c) y[c] += x[c];
      };
      add(run.inputs[2].host<double>() + column);
      if (op_.activation) simd::Unary(*op_.activation, y, y, count);
      if (op_.residual) add(run.inputs[3].host<double>() + at);
      if (op_.final_activation) simd::Unary(*op_.final_activation, y, y, count);
    }
  }

  op::Conv op_;
  int64_t depth_;
  int64_t columns_;
  int64_t rows_;
  int64_t width_;  // Of a block.
};

}  // namespace

Prepared PrepareDoubleDense(const Graph& /*graph*/, const Node& node) {
  const op::Conv& op = *node.as<op::Conv>();
  if (op.window.rank() > 0 || op.groups > 1) return std::nullopt;
  return Kernel{[](const BindArgs& args) -> absl::StatusOr<Launch> {
    return Launch{DoubleDense(args), sizeof(DoubleDense)};
  }};
}

}  // namespace inferry::cpu
