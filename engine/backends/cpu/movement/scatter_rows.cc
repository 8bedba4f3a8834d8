// A scatter whose indices repeat across each row, which is how PyTorch exports
// x[indices] = rows. It copies whole rows, and never spells the indices out.

#include <cstring>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/index.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// The operands are the list of indices, then the scatter's own.
absl::StatusOr<Launch> BindScatterRows(const BindArgs& args) {
  const TensorType& data = args.inputs[0];
  const int64_t rows = data.shape[0];
  const size_t row_bytes = ElementCount(data.shape) / rows * SizeOf(data.dtype);
  const int64_t count = args.inputs[1].shape[0];
  const int64_t step = args.parts[0].inputs[0].shape[0] == 1 ? 0 : 1;
  return Launch{[=](const RunArgs& run) -> absl::Status {
    auto* y = run.outputs[0].host<std::byte>();
    const auto row_work = static_cast<int64_t>(row_bytes / 4 + 4);
    Pacer pacer;
    if (const auto* x = run.inputs[1].host<std::byte>(); x != y) {
      RETURN_IF_ERROR(
          pacer.ForRanges(rows, row_work, [&](int64_t begin, int64_t end) {
            std::memcpy(y + begin * row_bytes, x + begin * row_bytes,
                        (end - begin) * row_bytes);
          }));
    }
    // In order, since the last update of a row wins.
    for (int64_t i = 0; i < count; ++i) {
      ASSIGN_OR_RETURN(
          const int64_t row,
          ResolveIndex(run.inputs[0].host<int64_t>()[i * step], rows));
      std::memcpy(y + row * row_bytes,
                  run.inputs[3].host<std::byte>() + i * row_bytes, row_bytes);
      RETURN_IF_ERROR(pacer.Spend(row_work));
    }
    return absl::OkStatus();
  }};
}

}  // namespace

Fused FuseScatterRows(const FusionSite& site) {
  const Graph& graph = site.graph;
  const Node& scatter = site.last;
  const Node* spread = site.SoleProducer(scatter.inputs[1]);
  if (scatter.op != Op(op::ScatterElements{0}) || spread == nullptr ||
      !IsAnyOf<op::Broadcast>(spread->op)) {
    return std::nullopt;
  }
  const Dims& data = graph.type(scatter.inputs[0]).dims;
  for (size_t axis = 1; axis < data.size(); ++axis) {
    if (graph.type(spread->inputs[0]).dims[axis] != 1 ||
        !data[axis].is_constant() ||
        graph.type(scatter.inputs[1]).dims[axis] != data[axis] ||
        graph.type(scatter.inputs[2]).dims[axis] != data[axis]) {
      return std::nullopt;
    }
  }
  return Fusion{
      {spread, &scatter},
      {.bind = BindScatterRows, .overwritable_input = 1, .method = "by rows"}};
}

}  // namespace inferry::cpu
