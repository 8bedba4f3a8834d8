// Operations along one axis: softmax and layer norm.

#include <algorithm>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/simd/simd.h"
#include "engine/backends/cpu/tasks.h"

namespace inferry::cpu {
namespace {

// Lines that lie side by side are shared out in whole cache lines.
constexpr int64_t kLinesTogether = 16;

// A tensor as three axes, with lines along the middle one.
struct LineLoop {
  LineLoop(const Shape& shape, size_t axis)
      : outer(Product(shape, 0, axis)),
        length(shape[axis]),
        inner(Product(shape, axis + 1, shape.size())) {}

  // Calls body(lines, offset of their first element).
  absl::Status Run(
      const RunArgs& run,
      absl::FunctionRef<void(const simd::Lines&, int64_t)> body) const {
    if (inner == 1) {
      return RunRanges(run, outer, length, [&](int64_t begin, int64_t end) {
        body({end - begin, length, 1}, begin * length);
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
                 plane * length * inner + first);
          }
          return absl::OkStatus();
        });
  }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

absl::StatusOr<Launch> BindSoftmax(const BindArgs& args) {
  const auto& op = std::get<op::Softmax>(args.op);
  const LineLoop loop(args.inputs[0].shape, op.axis);
  return Launch{[loop, log = op.log](const RunArgs& run) {
    return loop.Run(run, [&](const simd::Lines& lines, int64_t offset) {
      simd::Softmax(log, lines, run.inputs[0].host<float>() + offset,
                    run.outputs[0].host<float>() + offset);
    });
  }};
}

absl::StatusOr<Launch> BindLayerNorm(const BindArgs& args) {
  const Shape& shape = args.inputs[0].shape;
  const LineLoop loop(shape, shape.size() - 1);
  const auto epsilon =
      static_cast<float>(std::get<op::LayerNorm>(args.op).epsilon);
  return Launch{[loop, epsilon](const RunArgs& run) {
    return loop.Run(run, [&](const simd::Lines& lines, int64_t offset) {
      simd::LayerNorm(epsilon, lines, run.inputs[0].host<float>() + offset,
                      run.inputs[1].host<float>(), run.inputs[2].host<float>(),
                      run.outputs[0].host<float>() + offset);
    });
  }};
}

}  // namespace

Prepared PrepareSoftmax(const Graph& graph, const Node& node) {
  if (!IsAllF32(graph, node)) return std::nullopt;
  return Kernel{.bind = BindSoftmax, .overwritable_input = 0};
}

Prepared PrepareLayerNorm(const Graph& graph, const Node& node) {
  if (!IsAllF32(graph, node)) return std::nullopt;
  return Kernel{.bind = BindLayerNorm, .overwritable_input = 0};
}

}  // namespace inferry::cpu
