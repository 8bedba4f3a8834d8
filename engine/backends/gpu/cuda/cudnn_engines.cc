#include "engine/backends/gpu/cuda/cudnn_engines.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "engine/backends/gpu/cuda/stream.h"

namespace inferry::gpu::cuda {
namespace {

// Above what the heuristics list, and what a later cuDNN is likely to note.
constexpr int64_t kMaxConfigurations = 128;
constexpr int64_t kMaxNotes = 64;
// Every run's arena would have to hold it.
constexpr int64_t kMaxWorkspaceBytes = int64_t{512} << 20;

bool Breaks(cudnnBackendNumericalNote_t note, const Arithmetic& arithmetic) {
  const bool is_f32 = arithmetic.dtype == DType::kF32;
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
      return is_f32 && !arithmetic.allows_tf32;
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
    // Tiles this large lose several digits.
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13:
      return true;
    // These may keep their transforms in the operands' type.
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
      return !is_f32;
    default:
      return false;
  }
}

absl::StatusOr<bool> Suits(const Descriptor& configuration,
                           const Arithmetic& arithmetic, bool may_compile) {
  ASSIGN_OR_RETURN(const auto engines,
                   DescriptorsOf(configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                                 CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1));
  if (engines.empty()) return false;
  ASSIGN_OR_RETURN(
      const auto numerics,
      ValuesOf<cudnnBackendNumericalNote_t>(
          engines[0], CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, kMaxNotes));
  ASSIGN_OR_RETURN(const auto behavior,
                   ValuesOf<cudnnBackendBehaviorNote_t>(
                       engines[0], CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, kMaxNotes));
  return std::ranges::none_of(
             numerics, [&](auto note) { return Breaks(note, arithmetic); }) &&
         (may_compile ||
          std::ranges::count(behavior,
                             CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0);
}

class CudnnRoutine final : public Routine {
 public:
  CudnnRoutine(std::shared_ptr<const OperationGraph> graph,
               Descriptor configuration, Descriptor plan,
               size_t workspace_bytes)
      : graph_(std::move(graph)),
        configuration_(std::move(configuration)),
        plan_(std::move(plan)),
        workspace_bytes_(workspace_bytes) {}

  const char* name() const override { return "cuDNN"; }
  size_t workspace_bytes() const override { return workspace_bytes_; }

  absl::Status Enqueue(Stream& stream, std::span<const Address> operands,
                       Address workspace) const override {
    const auto& cuda = static_cast<CudaStream&>(stream);
    RETURN_IF_ERROR(cuda.context().Enter());
    std::vector<void*> pointers(operands.size());
    std::ranges::transform(operands, pointers.begin(), PointerTo);
    ASSIGN_OR_RETURN(const Descriptor bound,
                     graph_->Bind(pointers, PointerTo(workspace)));
    const std::lock_guard lock(mutex_);
    return CUDA_STATUS(cudnnBackendExecute, cuda.cudnn(), plan_.get(),
                       bound.get());
  }

 private:
  // A plan may refer to what it was made from.
  std::shared_ptr<const OperationGraph> graph_;
  Descriptor configuration_;
  // Not every engine's plan may be enqueued by two threads at once. Their
  // kernels may still overlap, since each has its handle and workspace.
  mutable std::mutex mutex_;
  Descriptor plan_;
  size_t workspace_bytes_;
};

}  // namespace

absl::StatusOr<std::vector<Descriptor>> FindEngines(
    const OperationGraph& graph, const EngineSearch& search) {
  ASSIGN_OR_RETURN(
      const Descriptor heuristics,
      Describe(
          CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
          {{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, ViewOf(graph.descriptor())},
           {CUDNN_ATTR_ENGINEHEUR_MODE,
            search.last_resort ? CUDNN_HEUR_MODE_FALLBACK : CUDNN_HEUR_MODE_A},
           {CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, search.device}}));
  ASSIGN_OR_RETURN(
      auto configurations,
      DescriptorsOf(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                    CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMaxConfigurations));
  std::vector<Descriptor> suitable;
  for (Descriptor& configuration : configurations) {
    ASSIGN_OR_RETURN(const bool suits, Suits(configuration, graph.arithmetic(),
                                             search.may_compile));
    if (suits) suitable.push_back(std::move(configuration));
  }
  return suitable;
}

absl::StatusOr<std::unique_ptr<Routine>> PlanEngine(
    std::shared_ptr<const OperationGraph> graph, Descriptor configuration,
    DescriptorView device, DescriptorView kernels) {
  ASSIGN_OR_RETURN(
      Descriptor plan,
      Describe(
          CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
          {{CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, ViewOf(configuration)},
           {CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, device},
           {CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE, kernels}}));
  ASSIGN_OR_RETURN(
      const auto workspace,
      ValuesOf<int64_t>(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1));
  if (workspace.empty())
    return absl::InternalError("cuDNN gives no workspace size");
  if (workspace[0] > kMaxWorkspaceBytes)
    return Unsupported("the workspace is too large");
  return std::make_unique<CudnnRoutine>(std::move(graph),
                                        std::move(configuration),
                                        std::move(plan), workspace[0]);
}

}  // namespace inferry::gpu::cuda
