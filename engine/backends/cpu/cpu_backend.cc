#include "engine/backends/cpu/cpu_backend.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "engine/backends/cpu/conv/packed_filters.h"
#include "engine/backends/cpu/instruction_sets.h"
#include "engine/backends/cpu/int8/kernels.h"
#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/matmul/packed_matrix.h"
#include "engine/backends/cpu/neon/half_tiles.h"
#include "engine/backends/cpu/simd/levels.h"
#include "engine/backends/cpu/simd/products.h"

namespace inferry::cpu {
namespace {

// For a Conv: whether another has the same filters. The count spares nearly
// every one the search.
bool SharesFilters(const FusionSite& site) {
  const Value filters = site.last.inputs[1];
  return site.use_counts[filters.id] > 1 &&
         std::ranges::any_of(site.graph.nodes(), [&](const Node& other) {
           return &other != &site.last && IsAnyOf<op::Conv>(other.op) &&
                  other.inputs[1] == filters;
         });
}

bool IsDeclined(const Prepared& kernel) {
  return kernel.ok() && !kernel->has_value();
}

class CpuBackend : public Backend {
 public:
  explicit CpuBackend(DType factors) : factors_(factors) {}

  const char* name() const override { return "cpu"; }

  Prepared Prepare(const FusionSite& site) const override {
    const Graph& graph = site.graph;
    const Node& node = site.last;
    const Op& op = node.op;
    if (IsAnyOf<op::Conv>(op)) return PrepareConv(site);
    if (IsAnyOf<op::MatMul>(op)) return PrepareMatMul(graph, node);
    if (IsAnyOf<op::Attention>(op)) return PrepareAttention(graph, node);
    if (IsAnyOf<op::Pool>(op)) {
      return IsAllF32(graph, node) ? PreparePool(graph, node)
                                   : PrepareMaxPoolOfLevels(graph, node);
    }
    if (IsAnyOf<op::Unary>(op)) return PrepareUnary(graph, node);
    if (IsAnyOf<op::Binary>(op)) return PrepareBinary(graph, node);
    if (IsAnyOf<op::Select>(op)) return PrepareSelect(graph, node);
    if (IsAnyOf<op::Cast>(op)) return PrepareCast(graph, node);
    if (IsAnyOf<op::Transpose, op::Slice, op::Broadcast, op::Concat>(op))
      return Kernel{.bind = BindCopy, .may_alias = true};
    if (IsAnyOf<op::Pad>(op)) return Kernel{BindPad};
    if (IsAnyOf<op::Gather>(op)) return Kernel{BindGather};
    if (IsAnyOf<op::GatherElements, op::GatherNd, op::ScatterElements,
                op::ScatterNd>(op))
      return PrepareIndexing(graph, node);
    if (IsAnyOf<op::GridSample>(op)) return PrepareGridSample(graph, node);
    if (IsAnyOf<op::Fourier>(op)) return PrepareFourier(graph, node);
    if (IsAnyOf<op::NonMaxSuppression>(op))
      return PrepareNonMaxSuppression(graph, node);
    if (IsAnyOf<op::Resize>(op)) return PrepareResize(graph, node);
    if (IsAnyOf<op::RoiAlign>(op)) return PrepareRoiAlign(graph, node);
    if (IsAnyOf<op::Reduce>(op)) return PrepareReduce(graph, node);
    if (IsAnyOf<op::Softmax>(op)) return PrepareSoftmax(graph, node);
    if (IsAnyOf<op::LayerNorm>(op)) return PrepareLayerNorm(graph, node);
    if (IsAnyOf<op::TopK>(op)) return PrepareTopK(graph, node);
    if (IsAnyOf<op::Forest>(op)) return PrepareForest(graph, node);
    if (IsAnyOf<op::Quantize>(op)) return PrepareQuantize(graph, node);
    if (IsAnyOf<op::Dequantize>(op)) return PrepareDequantize(graph, node);
    if (IsAnyOf<op::Lookup>(op)) return PrepareLookup(graph, node);
    if (IsAnyOf<op::IntegerConv>(op)) return PrepareIntegerConv(graph, node);
    if (IsAnyOf<op::OnLevels>(op)) return PrepareOnLevels(graph, node);
    return std::nullopt;
  }

  Fused Fuse(const FusionSite& site) const override {
    const Op& op = site.last.op;
    Fused fusion =
        IsAnyOf<op::Conv, op::Pool>(op) ? FuseRows(site) : FuseAttention(site);
    if (!fusion.ok() || fusion->has_value()) return fusion;
    if (IsAnyOf<op::ScatterElements>(op)) return FuseScatterRows(site);
    if (IsAnyOf<op::Concat, op::Transpose, op::Slice>(op))
      return FuseCopies(site);
    if (!IsAnyOf<op::Conv>(op)) return FuseElementwise(site);
    fusion = FusePlanarConv(site);
    if (!fusion.ok() || fusion->has_value() || factors_ != DType::kF32 ||
        SharesFilters(site))
      return fusion;
    return FuseGatedConv(site);
  }

 private:
  // Tries the algorithms from the most special to the most general.
  Prepared PrepareConv(const FusionSite& site) const {
    const Graph& graph = site.graph;
    const Node& node = site.last;
    if (IsAll(DType::kF64, graph, node)) return PrepareDoubleDense(graph, node);
    const Tensor* filters = graph.constant(node.inputs[1]);
    if (!IsAllF32(graph, node) || filters == nullptr || filters->size() == 0)
      return std::nullopt;
    if (IsDepthwise(graph, node)) return PrepareDepthwiseConv(graph, node);
    FilterStore* const store = SharesFilters(site) ? &filter_store_ : nullptr;
    if (factors_ != DType::kF32) {
      Prepared kernel = PrepareHalfConv(graph, node, store);
      if (!IsDeclined(kernel)) return kernel;
    }
    // Only the oneDNN path packs shared filters once.
    if (HasConstantWeights(graph, node) && store == nullptr) {
      Prepared kernel = PreparePointwiseConv(graph, node, DType::kF32);
      if (IsDeclined(kernel)) kernel = PrepareWinogradConv(graph, node);
      if (IsDeclined(kernel)) kernel = PrepareTapwiseConv(graph, node);
      if (IsDeclined(kernel))
        kernel = PrepareWindowedConv(graph, node, DType::kF32);
      if (!IsDeclined(kernel)) return kernel;
    }
    return PrepareDirectConv(graph, node, DType::kF32, store);
  }

  Prepared PrepareHalfConv(const Graph& graph, const Node& node,
                           FilterStore* store) const {
    if (!kIsArm) return PrepareDirectConv(graph, node, factors_, store);
    if (!neon::Multiplies(factors_) || store != nullptr ||
        !HasConstantWeights(graph, node))
      return std::nullopt;
    if (DenseLayer::Runs(graph, node))
      return PreparePointwiseConv(graph, node, factors_);
    // Arm multiplies f16 into f32 no faster than f32, so Winograd's method
    // wins.
    if (factors_ == DType::kF16 || node.as<op::Conv>()->groups > 1)
      return std::nullopt;
    return PrepareWindowedConv(graph, node, factors_);
  }

  const DType factors_;
  mutable FilterStore filter_store_;
};

}  // namespace

std::unique_ptr<Backend> MakeBackend(DType factors) {
  return std::make_unique<CpuBackend>(factors);
}

std::string DescribePacking() {
  const simd::Registers registers = simd::RegistersInUse();
  const simd::LevelProducts levels = simd::LevelProductsInUse();
  return absl::StrCat(registers.lanes, " lanes, panels of ",
                      registers.panel_columns, ", ", levels.lanes,
                      " lanes of int8 by ", levels.method,
                      levels.saturates() ? ", saturating" : "",
                      neon::Multiplies(DType::kF16) ? ", f16" : "",
                      neon::Multiplies(DType::kBF16) ? ", bf16" : "");
}

bool MultipliesNatively(DType half) {
  return kIsArm ? neon::Multiplies(half) : onednn::MultipliesNatively(half);
}

const char* ProcessorNeededFor(DType half) {
  if (kIsArm)
    return half == DType::kF16 ? "a processor with FP16FML"
                               : "a processor with BF16";
  return half == DType::kF16 ? "a processor with AMX-FP16, and oneDNN 3"
                             : "a processor with AVX512-BF16 or AMX";
}

}  // namespace inferry::cpu
