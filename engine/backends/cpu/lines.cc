// Operations along axes: reductions, softmax and layer norm.

#include <algorithm>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/simd/simd.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// Lines that lie side by side are shared out in whole cache lines.
constexpr int64_t kLinesTogether = 16;

// A tensor as three axes, with lines along the middle one.
struct LineLoop {
  // The lines are axes [begin, end) of `shape`.
  LineLoop(const Shape& shape, size_t begin, size_t end)
      : outer(Product(shape, 0, begin)),
        length(Product(shape, begin, end)),
        inner(Product(shape, end, shape.size())) {}

  // Calls body(lines, offset of their first element, index of the first line).
  absl::Status Run(const RunArgs& run,
                   absl::FunctionRef<void(const simd::Lines&, int64_t, int64_t)>
                       body) const {
    if (inner == 1) {
      return RunRanges(run, outer, length, [&](int64_t begin, int64_t end) {
        body({end - begin, length, 1}, begin * length, begin);
        return absl::OkStatus();
      });
    }
    const int64_t groups = CeilDiv(inner, kLinesTogether);
    return RunRanges(
        run, outer * groups, length * kLinesTogether,
        [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            const int64_t plane = i / groups;
            const int64_t first = i % groups * kLinesTogether;
            body({std::min(kLinesTogether, inner - first), length, inner},
                 plane * length * inner + first, plane * inner + first);
          }
          return absl::OkStatus();
        });
  }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

// Reduces one run of neighbouring axes at a time, from the innermost.
class Reduction {
 public:
  Reduction(const op::Reduce& op, Shape shape) : kind_(op.kind) {
    for (auto axis = op.axes.rbegin(); axis != op.axes.rend();) {
      const int end = *axis + 1;
      int begin = end;
      for (; axis != op.axes.rend() && *axis == begin - 1; ++axis) --begin;
      stages_.emplace_back(shape, begin, end);
      std::fill(shape.begin() + begin, shape.begin() + end, 1);
      if (axis != op.axes.rend()) partial_count_ += ElementCount(shape);
    }
  }

  absl::Status operator()(const RunArgs& run) const {
    return WithLaunchScratch(
        partial_count_ * sizeof(float), [&](std::byte* scratch) {
          return RunStages(run, reinterpret_cast<float*>(scratch));
        });
  }

 private:
  absl::Status RunStages(const RunArgs& run, float* partials) const {
    const float* x = run.inputs[0].host<float>();
    for (const LineLoop& stage : stages_) {
      const bool last = &stage == &stages_.back();
      float* y = last ? run.outputs[0].host<float>() : partials;
      RETURN_IF_ERROR(stage.Run(
          run, [&](const simd::Lines& lines, int64_t offset, int64_t first) {
            simd::Reduce(kind_, lines, x + offset, y + first);
          }));
      x = y;
      if (!last) partials += stage.outer * stage.inner;
    }
    return absl::OkStatus();
  }

  ReduceKind kind_;
  std::vector<LineLoop> stages_;
  int64_t partial_count_ = 0;
};

absl::StatusOr<Launch> BindReduce(const BindArgs& args) {
  return Launch{Reduction(std::get<op::Reduce>(args.op), args.inputs[0].shape),
                sizeof(Reduction)};
}

absl::StatusOr<Launch> BindSoftmax(const BindArgs& args) {
  const auto& op = std::get<op::Softmax>(args.op);
  const LineLoop loop(args.inputs[0].shape, op.axis, op.axis + 1);
  return Launch{[loop, log = op.log](const RunArgs& run) {
    return loop.Run(
        run, [&](const simd::Lines& lines, int64_t offset, int64_t /*first*/) {
          simd::Softmax(log, lines, run.inputs[0].host<float>() + offset,
                        run.outputs[0].host<float>() + offset);
        });
  }};
}

absl::StatusOr<Launch> BindLayerNorm(const BindArgs& args) {
  const Shape& shape = args.inputs[0].shape;
  const LineLoop loop(shape, shape.size() - 1, shape.size());
  const auto epsilon =
      static_cast<float>(std::get<op::LayerNorm>(args.op).epsilon);
  return Launch{[loop, epsilon](const RunArgs& run) {
    return loop.Run(run, [&](const simd::Lines& lines, int64_t offset,
                             int64_t /*first*/) {
      simd::LayerNorm(epsilon, lines, run.inputs[0].host<float>() + offset,
                      run.inputs[1].host<float>(), run.inputs[2].host<float>(),
                      run.outputs[0].host<float>() + offset);
    });
  }};
}

}  // namespace

Prepared PrepareReduce(const Graph& graph, const Node& node) {
  if (!IsAllF32(graph, node) || node.as<op::Reduce>()->axes.empty())
    return std::nullopt;
  return Kernel{BindReduce};
}

Prepared PrepareSoftmax(const Graph& graph, const Node& node) {
  if (!IsAllF32(graph, node)) return std::nullopt;
  return Kernel{.bind = BindSoftmax, .overwritable_input = 0};
}

Prepared PrepareLayerNorm(const Graph& graph, const Node& node) {
  if (!IsAllF32(graph, node)) return std::nullopt;
  return Kernel{.bind = BindLayerNorm, .overwritable_input = 0};
}

}  // namespace inferry::cpu
