#include "engine/backends/gpu/gpu_backend.h"

#include <algorithm>
#include <utility>

#include "engine/backends/fusion/attention_pattern.h"
#include "engine/backends/fusion/links.h"
#include "engine/backends/fusion/strided_view.h"
#include "engine/backends/gpu/device/gpu.h"
#include "engine/backends/gpu/fused_operands.h"
#include "engine/backends/gpu/kernels/kernels.h"
#include "engine/tensor/convert.h"

namespace inferry::gpu {
namespace {

using Nodes = std::vector<const Node*>;

// With these, a kernel's parameters fit the 1 KiB that OpenCL promises.
constexpr LinkLimits kLinkLimits = {.inputs = 6, .nodes = 12};

bool IsMovement(const Op& op) {
  return IsAnyOf<op::Transpose, op::Slice, op::Broadcast>(op);
}

bool IsSupportedFloat(DType dtype) {
  return IsFloat(dtype) && IsSupported(dtype);
}

bool HasKernel(const Graph& graph, const Node& node) {
  const Op& op = node.op;
  if (IsElementwise(op)) return IsFormula(graph, node);
  if (node.outputs.size() != 1) return false;
  const DType dtype = graph.type(node.outputs[0]).dtype;
  if (IsAnyOf<op::Resize>(op) && node.inputs.size() > 1 &&
      graph.constant(node.inputs[1]) == nullptr) {
    return false;
  }
  if (const auto* attention = node.as<op::Attention>()) {
    const Dim& width = graph.type(node.outputs[0]).dims[1];
    return IsSupportedFloat(dtype) &&
           width.highest() <= attention->heads * kDeepestPackedHead;
  }
  if (IsAnyOf<op::Conv, op::MatMul, op::Pool, op::Resize, op::Reduce,
              op::Softmax, op::LayerNorm>(op)) {
    return IsSupportedFloat(dtype);
  }
  return IsSupported(dtype) &&
         (IsMovement(op) ||
          IsAnyOf<op::Concat, op::Pad, op::Gather, op::GatherElements,
                  op::CumulativeSum, op::Iota, op::SizeValues>(op));
}

// The site's node, after those that its kernel computes as it reads.
Nodes NodesAt(const FusionSite& site) {
  const Graph& graph = site.graph;
  const Node& last = site.last;
  Nodes links = {&last};
  if (IsElementwise(last.op) || IsAnyOf<op::Reduce, op::Softmax>(last.op)) {
    // A node with fewer elements stays out, or it would be repeated.
    const Dims& whole =
        graph.type(IsElementwise(last.op) ? last.outputs[0] : last.inputs[0])
            .dims;
    links = LinksAt(site, kLinkLimits, [&](const Node& node) {
      return IsFormula(graph, node) &&
             graph.type(node.outputs[0]).dims == whole;
    });
  } else if (!IsMovement(last.op) &&
             !IsAnyOf<op::Concat, op::MatMul>(last.op)) {
    return links;
  }
  Nodes nodes;
  for (const Node* link : links) {
    for (const Value input : link->inputs) {
      const Nodes movements = MovementsTo(site, input);
      nodes.insert(nodes.end(), movements.begin(), movements.end());
    }
  }
  nodes.insert(nodes.end(), links.begin(), links.end());
  return nodes;
}

View OutputOf(const BindArgs& args) {
  return View::Dense({Place::kOutput}, args.outputs[0].dtype,
                     args.outputs[0].shape);
}

void Concatenate(Script& s, int axis, std::span<const View> in,
                 const View& out) {
  int64_t start = 0;
  for (const View& part : in) {
    Copy(s, part, out.Part(axis, start, part.shape[axis]));
    start += part.shape[axis];
  }
}

// `scales` are a Resize's.
void WriteStep(Script& s, const Wiring& wiring, std::span<const float> scales,
               const BindArgs& args) {
  FusedOperands operands(s, wiring, args);
  const View out = OutputOf(args);
  const Op& op = args.op;
  if (IsElementwise(op) || IsMovement(op))
    return Map(s, operands.OutputFormula(), out);
  if (const auto* reduce = std::get_if<op::Reduce>(&op))
    return Reduce(s, *reduce, operands.InputFormula(), out);
  if (const auto* softmax = std::get_if<op::Softmax>(&op))
    return Softmax(s, *softmax, false, operands.InputFormula(), out);

  const std::vector<View> in = operands.Views();
  if (const auto* conv = std::get_if<op::Conv>(&op))
    return Convolve(s, *conv, in, out);
  if (IsAnyOf<op::MatMul>(op)) return Multiply(s, in[0], in[1], out);
  if (const auto* attention = std::get_if<op::Attention>(&op))
    return AttendPacked(s, *attention, in, out);
  if (const auto* pool = std::get_if<op::Pool>(&op))
    return Pool(s, *pool, in[0], out);
  if (const auto* norm = std::get_if<op::LayerNorm>(&op))
    return LayerNorm(s, *norm, in, out);
  if (const auto* resize = std::get_if<op::Resize>(&op))
    return Resize(s, *resize, scales, in[0], out);
  if (const auto* concat = std::get_if<op::Concat>(&op))
    return Concatenate(s, concat->axis, in, out);
  if (const auto* pad = std::get_if<op::Pad>(&op)) return Pad(s, *pad, in, out);
  if (const auto* gather = std::get_if<op::Gather>(&op))
    return Gather(s, gather->axis, in, out);
  if (const auto* gather = std::get_if<op::GatherElements>(&op))
    return GatherElements(s, gather->axis, in, out);
  if (const auto* sum = std::get_if<op::CumulativeSum>(&op))
    return CumulativeSum(s, sum->axis, in[0], out);
  if (IsAnyOf<op::Iota>(op)) return Iota(s, out);
  const Shape sizes =
      ConstantShape(std::get<op::SizeValues>(op).values).value();
  Copy(s, s.Table(MakeTensor(out.dtype, out.shape, sizes)).Broadcast(out.shape),
       out);
}

class GpuBackend : public Backend {
 public:
  GpuBackend(Gpu& gpu, Precision precision)
      : gpu_(gpu), allows_tf32_(precision != Precision::kF32) {}

  const char* name() const override { return gpu_.name().c_str(); }

  absl::StatusOr<std::optional<Fusion>> Fuse(
      const FusionSite& site) const override {
    if (!HasKernel(site.graph, site.last)) return std::nullopt;
    const auto bind = [&gpu = gpu_, tf32 = allows_tf32_](
                          const AttentionLayout& layout, const BindArgs& args) {
      Script script(gpu, tf32);
      Attend(script, layout, OutputOf(args));
      return std::move(script).Finish();
    };
    if (auto attention = MatchAttention(site, IsSupportedFloat, bind)) {
      return attention;
    }
    const Nodes nodes = NodesAt(site);
    return Fusion{nodes, KernelOf(site.graph, nodes)};
  }

 private:
  Kernel KernelOf(const Graph& graph, const Nodes& nodes) const {
    const Node& last = *nodes.back();
    std::vector<float> scales;
    if (IsAnyOf<op::Resize>(last.op) && last.inputs.size() > 1) {
      scales = ToVector<float>(*graph.constant(last.inputs[1]));
    }
    const auto bind = [&gpu = gpu_, tf32 = allows_tf32_,
                       wiring = Wiring(graph, nodes),
                       scales](const BindArgs& args) {
      Script script(gpu, tf32);
      WriteStep(script, wiring, scales, args);
      return std::move(script).Finish();
    };
    const bool is_chain = nodes.size() > 1 && !IsAnyOf<op::MatMul>(last.op);
    return {.bind = bind, .method = is_chain ? "one pass" : ""};
  }

  Gpu& gpu_;
  const bool allows_tf32_;
};

}  // namespace

std::unique_ptr<Backend> MakeBackend(Gpu& gpu, Precision precision) {
  return std::make_unique<GpuBackend>(gpu, precision);
}

}  // namespace inferry::gpu
