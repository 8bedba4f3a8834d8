// A graph compiled for a context: the engine's entry point for inference.

#ifndef ENGINE_RUNTIME_NETWORK_H_
#define ENGINE_RUNTIME_NETWORK_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/runtime/report.h"
#include "engine/tensor/batch_axes.h"
#include "engine/tensor/box_filter.h"
#include "engine/tensor/data_desc.h"
#include "engine/tensor/picture_record.h"
#include "engine/tensor/precision.h"
#include "engine/tensor/tensor.h"

namespace inferry {

class Context;
class Graph;
class PlanCache;
class ProbeBudget;
class Variants;
struct ObservedStep;
struct Program;
class CacheEntry;
class ModelSources;

// An error ends the run.
using StepObserver = std::function<absl::Status(const ObservedStep&)>;

struct NetworkOptions {
  // Probes the network, and checks that a batch agrees with its single rows.
  // Without it, batchable() rests on the analysis of the graph alone.
  bool warm_up = true;
  int warm_up_width = 0;  // As Run's, and also for packing.
  // Inputs like one real request, for the warm-up. Where there are none, seeded
  // values in small shapes stand in.
  std::vector<Tensor> example_inputs;
  // Every request has their sizes, so a network that cannot take them is
  // refused.
  bool example_sizes_are_fixed = false;
  // A processor with no instructions for it computes in f32.
  Precision precision = Precision::kF32;
  std::optional<PictureInput> pictures;  // For a GPU.
  // Needed if the graph was loaded while these were recorded. The network then
  // needs none of the files.
  const ModelSources* sources = nullptr;
  // Only for the "cpu" context. It gives the packed weights and the warm-up's
  // findings, or else gets them.
  CacheEntry* cache_entry = nullptr;
};

// Immutable once created, and thread-safe: runs may overlap.
class Network {
 public:
  // Optimises `graph` and packs its weights. Move the last reference in, so
  // that the original weights are released. A GPU's first run, in the warm-up
  // or else later, gives DataLoss unless it agrees with the CPU.
  static absl::StatusOr<std::unique_ptr<Network>> Create(
      std::shared_ptr<const Graph> graph, const Context& context,
      const NetworkOptions& options = {});
  ~Network();

  const Context& context() const { return context_; }
  // The one that was asked for, or f32 where the context lacks that.
  Precision precision() const;

  // In the model's order. The sizes on batch_axes() are open even if
  // its file fixed them at 1.
  const std::vector<DataDesc>& inputs() const { return inputs_; }
  const std::vector<DataDesc>& outputs() const { return outputs_; }

  // Whether a rank depends on the inputs' sizes, as after a Squeeze with no
  // axes. If so, outputs() are those for the likeliest sizes, and the network
  // is not batchable. A run compiles a variant of it for inputs that it is not
  // compiled for, and the latest few are kept.
  bool has_variants() const { return variants_ != nullptr; }
  bool IsCompiledFor(std::span<const Tensor> inputs) const;
  // Whether batch_axes() is known to hold for them. If they need a variant, it
  // is not until that has been compiled.
  bool CanBatch(std::span<const Tensor> inputs) const;

  // Whether the first axis of every input and output counts independent rows,
  // so that requests may be joined and split along it.
  bool batchable() const {
    return batch_axes_ && batch_axes_->AreAllFirst() && !has_variants();
  }
  // The same for any axes, and for the inputs that it CanBatch. Where
  // there are none, the reason says why.
  const std::optional<BatchAxes>& batch_axes() const { return batch_axes_; }
  const std::string& unbatchable_reason() const { return unbatchable_reason_; }

  // InvalidArgument, naming the input and what it should be, unless `inputs`
  // fit inputs(). Cheap. Run checks this too.
  absl::Status CheckInputs(std::span<const Tensor> inputs) const;

  // Runs on the calling thread and up to `width` - 1 idle workers of the
  // context's pool; 0 means all. Inputs are only read, and an output may share
  // their memory. Sizes that the graph cannot take and indices out of range
  // give InvalidArgument; too large a run gives ResourceExhausted.
  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs,
                                          int width = 0) const;

  // Runs likewise on made-up values, which may ask for anything. So it gives
  // DeadlineExceeded in place of more than a few seconds' work or 1 GiB, and
  // allows less for sizes that are made up, or that follow from the values.
  absl::StatusOr<std::vector<Tensor>> Probe(
      std::span<const Tensor> inputs, int width = 0,
      bool sizes_are_made_up = false) const;

  // Whether the device takes records for the options' `pictures`.
  bool takes_records() const { return pictures_.has_value(); }
  // Runs likewise, where that input may then be records. A device may leave out
  // the boxes that a `filter` does not keep.
  absl::StatusOr<std::vector<Tensor>> RunOnPictures(
      std::span<const Tensor> inputs, int width = 0,
      const BoxFilter* filter = nullptr) const;
  // The input that the device makes of `records`.
  absl::StatusOr<Tensor> DrawPictures(const Tensor& records) const;

  // Runs likewise, and gives the steps that did any work, in order.
  absl::StatusOr<std::vector<StepTiming>> Profile(
      std::span<const Tensor> inputs, int width = 0) const;

  // Runs a step at a time, and shows `observer` what each has made. A loop is
  // one step. A GPU shows those that do any work, and is not checked against
  // the CPU here, so that a wrong step can be looked at.
  absl::StatusOr<std::vector<Tensor>> Observe(
      std::span<const Tensor> inputs, const StepObserver& observer) const;

  // The optimised graph, in the order it runs.
  std::vector<StepReport> steps() const;
  MemoryReport memory() const;
  // Set for a GPU that has no step, or a CPU that lacks the precision.
  std::optional<std::string> WarnIfIdleDevice() const;

 private:
  explicit Network(const Context& context);

  absl::Status Initialize(std::shared_ptr<const Graph> graph,
                          const NetworkOptions& options);

  // Why a batch disagrees with its single rows, or nothing.
  absl::StatusOr<std::string> WarmUpOnce(const NetworkOptions& options) const;

  absl::StatusOr<Program> CompileForDevice(std::shared_ptr<const Graph> graph,
                                           const NetworkOptions& options);

  // Does not check the inputs.
  absl::StatusOr<std::vector<Tensor>> Run(
      std::span<const Tensor> inputs, int width,
      std::vector<StepTiming>* timings, ProbeBudget* budget = nullptr,
      const BoxFilter* filter = nullptr) const;

  const Context& context_;
  std::vector<DataDesc> inputs_;
  std::vector<DataDesc> outputs_;
  std::optional<BatchAxes> batch_axes_;
  std::string unbatchable_reason_;
  std::optional<PictureInput> pictures_;
  std::unique_ptr<Program> program_;
  std::unique_ptr<PlanCache> plans_;
  std::unique_ptr<Variants> variants_;  // Null for most.
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_NETWORK_H_
