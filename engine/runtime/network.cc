#include "engine/runtime/network.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/gpu/gpu_backend.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/base/checkpoint.h"
#include "engine/base/free_pages.h"
#include "engine/base/status.h"
#include "engine/graph/describe.h"
#include "engine/graph/fold_budget.h"
#include "engine/graph/open_size.h"
#include "engine/graph/specialization.h"
#include "engine/passes/passes.h"
#include "engine/runtime/arena_pool.h"
#include "engine/runtime/device/device_segment.h"
#include "engine/runtime/device/pictures.h"
#include "engine/runtime/execute.h"
#include "engine/runtime/packed_constants.h"
#include "engine/runtime/probe_budget.h"
#include "engine/runtime/variants.h"
#include "engine/runtime/warm_up.h"
#include "engine/tensor/shape_pattern.h"
#include "engine/weights/cache_entry.h"

namespace inferry {
namespace {

bool IsHalf(Precision precision) {
  return precision == Precision::kF16 || precision == Precision::kBF16;
}

DType TypeOfHalf(Precision precision) {
  return precision == Precision::kF16 ? DType::kF16 : DType::kBF16;
}

absl::StatusOr<Program> CompileSteps(const Graph& graph, const Context& context,
                                     Precision precision) {
  if (!IsHalf(precision) || !context.optimizes())
    return Compile(graph, context.backends());
  const bool is_native = cpu::MultipliesNatively(TypeOfHalf(precision));
  const std::array backends = {
      cpu::MakeBackend(is_native ? TypeOfHalf(precision) : DType::kF32),
      reference::MakeBackend()};
  ASSIGN_OR_RETURN(Program program, Compile(graph, backends));
  if (is_native) {
    program.precision = precision;
  } else {
    program.warning =
        absl::StrCat("precision ", NameOf(precision), " needs ",
                     cpu::ProcessorNeededFor(TypeOfHalf(precision)),
                     ", so the CPU computes in f32 here");
  }
  return program;
}

absl::StatusOr<Program> CompileForHost(std::shared_ptr<const Graph> graph,
                                       const Context& context,
                                       const NetworkOptions& options) {
  WeightPacker packer(options.cache_entry);
  ASSIGN_OR_RETURN(Program program,
                   CompileSteps(*graph, context, options.precision));
  graph = nullptr;
  PackedConstants constants;
  RETURN_IF_ERROR(
      constants.Take(program, /*takes_all=*/options.cache_entry != nullptr));
  const int width = options.warm_up_width;
  RETURN_IF_ERROR(packer.Finish(
      {context.pool(), width > 0 ? width : context.pool().size()}));
  constants.PutBack();
  return program;
}

}  // namespace

Network::Network(const Context& context)
    : context_(context),
      plans_(std::make_unique<PlanCache>(context.options().plan_cache_bytes)) {}

Network::~Network() = default;

absl::StatusOr<std::unique_ptr<Network>> Network::Create(
    std::shared_ptr<const Graph> graph, const Context& context,
    const NetworkOptions& options) {
  std::unique_ptr<Network> network(new Network(context));
  const absl::Status status = CatchExceptions(
      [&] { return network->Initialize(std::move(graph), options); });
  // Passes and the warm-up go on without what fails, so a stop can leave a
  // lesser network, or another error.
  RETURN_IF_ERROR(Checkpoint());
  RETURN_IF_ERROR(status);
  return network;
}

absl::Status Network::Initialize(std::shared_ptr<const Graph> graph,
                                 const NetworkOptions& options) {
  inputs_ = DescribeInputs(*graph);
  outputs_ = DescribeOutputs(*graph);
  const std::vector<DataDesc> given_inputs = inputs_;
  const std::vector<DataDesc> given_outputs = outputs_;

  const FoldBudget folds;
  if (const auto& specialization = graph->specialization()) {
    variants_ =
        std::make_unique<Variants>(specialization, context_, options.precision);
  }
  if (auto opened = OpenBatchOnAnyAxis(graph); !opened.ok()) {
    unbatchable_reason_ = std::string(opened.status().message());
  } else {
    graph = std::move(opened->graph);
    batch_axes_ = std::move(opened->axes);
    inputs_ = DescribeInputs(*graph);
    outputs_ = DescribeOutputs(*graph);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      inputs_[i].layout = given_inputs[i].layout;
      inputs_[i].row_axis = std::max(batch_axes_->inputs[i], 0);
    }
  }
  if (context_.gpu() != nullptr) {
    ASSIGN_OR_RETURN(graph, SpellOutQuantization(*graph));
  }
  if (context_.optimizes()) {
    ASSIGN_OR_RETURN(graph, Optimize(std::move(graph)));
  }
  if (context_.optimizes() && context_.gpu() == nullptr) {
    ASSIGN_OR_RETURN(graph, OptimizeForCpu(std::move(graph)));
  }
  ASSIGN_OR_RETURN(Program program,
                   context_.gpu() != nullptr
                       ? CompileForDevice(std::move(graph), options)
                       : CompileForHost(std::move(graph), context_, options));
  program_ = std::make_unique<Program>(std::move(program));
  if (options.sources != nullptr)
    RETURN_IF_ERROR(options.sources->deferred()->SettleAll());
  // The allocator would keep the pages of the original weights.
  ReleaseFreePages();

  if (!options.warm_up) return absl::OkStatus();
  ASSIGN_OR_RETURN(std::string mismatch, WarmUpOnce(options));
  if (!mismatch.empty()) {
    unbatchable_reason_ = std::move(mismatch);
    batch_axes_.reset();
    inputs_ = given_inputs;
    outputs_ = given_outputs;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Network::WarmUpOnce(
    const NetworkOptions& options) const {
  constexpr const char* kNote = "batch mismatch";
  CacheEntry* const entry = options.cache_entry;
  if (entry == nullptr) return WarmUp(*this, options);
  if (const std::string* const noted = entry->FindNote(kNote)) return *noted;
  ASSIGN_OR_RETURN(std::string mismatch, WarmUp(*this, options));
  entry->AddNote(kNote, mismatch);
  return mismatch;
}

absl::StatusOr<Program> Network::CompileForDevice(
    std::shared_ptr<const Graph> graph, const NetworkOptions& options) {
  const Precision precision = options.precision;
  if (IsHalf(precision)) {
    ASSIGN_OR_RETURN(graph, NarrowProducts(*graph, TypeOfHalf(precision)));
  }
  gpu::Gpu& gpu = *context_.gpu();
  ASSIGN_OR_RETURN(Program program,
                   Compile(*graph, context_.backends(),
                           gpu::MakeBackend(gpu, precision).get()));
  RETURN_IF_ERROR(MoveToDevice(program, gpu, precision));
  program.precision = precision;
  if (options.pictures && !has_variants() &&
      AcceptPictures(program, *options.pictures)) {
    pictures_ = options.pictures;
  }
  return program;
}

bool Network::IsCompiledFor(std::span<const Tensor> inputs) const {
  return !has_variants() || variants_->specialization().HoldsFor(inputs);
}

bool Network::CanBatch(std::span<const Tensor> inputs) const {
  if (!batch_axes_) return false;
  if (IsCompiledFor(inputs)) return true;
  const auto variant = variants_->Find(inputs);
  return variant != nullptr && variant->batch_axes_ == batch_axes_;
}

absl::Status Network::CheckInputs(std::span<const Tensor> inputs) const {
  if (inputs.size() != inputs_.size()) {
    return Invalid("expected ", inputs_.size(), " inputs, got ", inputs.size());
  }
  // Where each open size was first seen: the input and its size.
  std::unordered_map<SymbolId, std::pair<size_t, int64_t>> seen;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype() != inputs_[i].dtype ||
        !Fits(inputs[i].shape(), inputs_[i].shape)) {
      return Invalid("input \"", inputs_[i].name, "\" must be ",
                     TypeString(inputs_[i]), ", got ", TypeString(inputs[i]));
    }
    const Dims& dims = program_->types[program_->inputs[i].id].dims;
    if (const absl::Status status = CheckOpenSizes(dims, inputs[i].shape());
        !status.ok()) {
      return Annotate(status, absl::StrCat("input \"", inputs_[i].name, "\""));
    }
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const std::optional<SymbolId> symbol = dims[axis].symbol();
      if (!symbol) continue;
      const int64_t size = inputs[i].shape()[axis];
      const auto [input, first] =
          seen.try_emplace(*symbol, i, size).first->second;
      if (size != first) {
        return Invalid("input \"", inputs_[i].name, "\" has size ", size,
                       " on axis ", axis, ", but \"", dims[axis].ToString(),
                       "\" is ", first, " in input \"", inputs_[input].name,
                       "\"; they must be equal");
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> Network::Run(std::span<const Tensor> inputs,
                                                 int width) const {
  RETURN_IF_ERROR(CheckInputs(inputs));
  return Run(inputs, width, nullptr);
}

absl::StatusOr<std::vector<Tensor>> Network::Probe(
    std::span<const Tensor> inputs, int width, bool sizes_are_made_up) const {
  RETURN_IF_ERROR(CheckInputs(inputs));
  // So that rows which ran alone can be compared with their batch.
  const bool is_batch = batch_axes_ && batch_axes_->CountRows(inputs) > 1;
  ProbeBudget budget(sizes_are_made_up, /*rows=*/is_batch ? 2 : 1);
  return Run(inputs, width, nullptr, &budget);
}

absl::StatusOr<std::vector<Tensor>> Network::RunOnPictures(
    std::span<const Tensor> inputs, int width, const BoxFilter* filter) const {
  std::vector<Tensor> types(inputs.begin(), inputs.end());
  if (pictures_ && pictures_->input < std::ssize(types)) {
    Tensor& image = types[pictures_->input];
    if (image.dtype() == kPictureRecords)
      image = {DType::kF32, image.shape(), nullptr};
  }
  RETURN_IF_ERROR(CheckInputs(types));
  return Run(inputs, width, nullptr, nullptr, filter);
}

absl::StatusOr<Tensor> Network::DrawPictures(const Tensor& records) const {
  if (!pictures_ || records.dtype() != kPictureRecords)
    return absl::InternalError("the device takes no such records");
  return CatchExceptions([&] {
    return DrawAndFetch(*context_.gpu(), *pictures_, records, context_.pool());
  });
}

absl::StatusOr<std::vector<StepTiming>> Network::Profile(
    std::span<const Tensor> inputs, int width) const {
  RETURN_IF_ERROR(CheckInputs(inputs));
  std::vector<StepTiming> timings;
  RETURN_IF_ERROR(Run(inputs, width, &timings).status());
  return timings;
}

absl::StatusOr<std::vector<Tensor>> Network::Run(
    std::span<const Tensor> inputs, int width, std::vector<StepTiming>* timings,
    ProbeBudget* budget, const BoxFilter* filter) const {
  auto outputs = CatchExceptions([&]() -> absl::StatusOr<std::vector<Tensor>> {
    if (!IsCompiledFor(inputs)) {
      ASSIGN_OR_RETURN(const auto variant, variants_->For(inputs));
      return variant->Run(inputs, width, timings, budget, filter);
    }
    return Execute(*program_, inputs, context_, *plans_,
                   {.width = width,
                    .timings = timings,
                    .budget = budget,
                    .filter = filter});
  });
  // A stop gives the control's own error, whatever it became on the way here.
  if (!outputs.ok()) RETURN_IF_ERROR(Checkpoint());
  return outputs;
}

Precision Network::precision() const { return program_->precision; }

std::vector<StepReport> Network::steps() const {
  return ReportSteps(*program_);
}

std::optional<std::string> Network::WarnIfIdleDevice() const {
  if (context_.gpu() == nullptr) return program_->warning;
  if (std::ranges::count(steps(), context_.name(), &StepReport::backend) > 0) {
    return std::nullopt;
  }
  return absl::StrCat("no step has a kernel on ", context_.name(),
                      ", so all run on the CPU");
}

MemoryReport Network::memory() const {
  MemoryReport memory = {program_->weight_bytes, plans_->bytes(),
                         context_.arenas().BytesOf(plans_->id())};
  if (const gpu::Gpu* const gpu = context_.gpu()) {
    memory.device_weight_bytes[context_.name()] = program_->device_weight_bytes;
    if (gpu->info().is_gpu)
      memory.weight_bytes_off_host = program_->device_weight_bytes;
  }
  if (has_variants()) memory += variants_->memory();
  return memory;
}

}  // namespace inferry
