#include "engine/compile/compile_model.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/base/status.h"
#include "engine/runtime/context.h"
#include "engine/vision/preprocess.h"
#include "engine/weights/cache_entry.h"

namespace inferry {
namespace {

constexpr int64_t kExampleTokens = 32;

NetworkOptions OptionsFor(const Model& model, const VisionModel& vision,
                          const TextModel& text) {
  NetworkOptions options = {
      .example_inputs = model.text ? text.ExampleInputs(kExampleTokens)
                                   : vision.ExampleInputs(),
      .example_sizes_are_fixed = model.image && model.image->width > 0};
  // A model that specialises is compiled anew for the inputs' own types.
  if (model.image && !model.specialize)
    options.pictures = DescribePictureInput(*model.image);
  return options;
}

// As the audit does for the steps.
absl::Status CheckDrawing(const VisionModel& vision, const Network& network) {
  if (!network.takes_records() || !vision.CanTakePictures().ok())
    return absl::OkStatus();
  const absl::StatusOr<Tensor> records =
      vision.DrawTestPattern(/*for_device=*/true);
  // Settings may refuse a picture of the pattern's size.
  if (absl::IsInvalidArgument(records.status())) return absl::OkStatus();
  RETURN_IF_ERROR(records.status());
  if (records->dtype() != kPictureRecords) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Tensor drawn, network.DrawPictures(*records));
  ASSIGN_OR_RETURN(const Tensor expected,
                   vision.DrawTestPattern(/*for_device=*/false));
  // Further rows only fill up a fixed batch.
  const int64_t count =
      expected.size() / (vision.has_batch_axis() ? expected.shape()[0] : 1);
  if (std::ranges::equal(drawn.values<float>().first(count),
                         expected.values<float>().first(count)))
    return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat(network.context().name(),
                   " disagrees with the CPU in resizing a picture: use another "
                   "context, and report this"));
}

// `entry` may be null, here and below.
RowTime TimeOnce(const Network& network, CacheEntry* entry) {
  constexpr const char* kNote = "row time";
  RowTime row;
  if (const std::string* const noted =
          entry != nullptr ? entry->FindNote(kNote) : nullptr) {
    int64_t nanoseconds = 0;
    std::istringstream(*noted) >> nanoseconds >> row.values;
    row.time = std::chrono::nanoseconds(nanoseconds);
    return row;
  }
  row = TimeOneRow(network);
  if (entry != nullptr)
    entry->AddNote(kNote, absl::StrCat(row.time.count(), " ", row.values));
  return row;
}

// A head that does not fit must find that out at each load.
absl::Status CheckHeadOnce(VisionModel& vision, const Network& network,
                           int width, CacheEntry* entry) {
  constexpr const char* kNote = "head fits";
  if (entry != nullptr && entry->FindNote(kNote) != nullptr)
    return absl::OkStatus();
  bool has_run = true;
  RETURN_IF_ERROR(vision.CheckAgainst([&](auto inputs) {
    auto outputs = network.Probe(inputs, width);
    has_run &= !absl::IsResourceExhausted(outputs.status());
    return outputs;
  }));
  if (entry != nullptr && has_run) entry->AddNote(kNote, "");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CompiledModel> CompileModel(Model& model,
                                           const ModelSources& sources,
                                           VisionModel& vision,
                                           const TextModel& text,
                                           const CompileOptions& options) {
  ThreadPool& pool = options.contexts.front()->pool();
  const LoadThreads threads = {pool,
                               options.width > 0 ? options.width : pool.size()};
  const auto cpu =
      std::ranges::find_if(options.contexts, [](const Context* context) {
        return context->gpu() == nullptr && context->optimizes();
      });
  std::unique_ptr<CacheEntry> entry;
  if (cpu != options.contexts.end() && !options.cache.path.empty()) {
    ASSIGN_OR_RETURN(
        entry, CacheEntry::Open(options.cache, sources,
                                absl::StrCat(NameOf(options.precision), ", ",
                                             cpu::DescribePacking(), ", ",
                                             ListOf(model.inputs)),
                                threads));
    if (!entry->rejection().ok())
      options.warn(
          absl::StrCat("its entry in ", options.cache.path,
                       " is not used: ", entry->rejection().message()));
  }

  NetworkOptions own = OptionsFor(model, vision, text);
  own.warm_up_width = options.width;
  own.precision = options.precision;
  own.sources = &sources;
  CompiledModel compiled;
  for (const Context* const context : options.contexts) {
    auto graph = model.graph;
    if (context == options.contexts.back()) model.graph = nullptr;
    own.cache_entry =
        entry != nullptr && context == *cpu ? entry.get() : nullptr;
    CompiledModel::Replica& replica = compiled.replicas.emplace_back();
    ASSIGN_OR_RETURN(replica.network,
                     Network::Create(std::move(graph), *context, own));
    RETURN_IF_ERROR(CheckDrawing(vision, *replica.network));
    if (const auto warning = replica.network->WarnIfIdleDevice())
      options.warn(*warning);
    if (context->gpu() == nullptr)
      replica.row_time = TimeOnce(*replica.network, own.cache_entry);
  }
  const absl::Status fit = CheckHeadOnce(
      vision, *compiled.replicas.front().network, options.width, entry.get());
  if (!fit.ok()) options.warn(std::string(fit.message()));
  if (entry == nullptr) return compiled;

  // What a load found while it was stopped or short of memory must not last.
  RETURN_IF_ERROR(Checkpoint());
  RETURN_IF_ERROR(MemoryScope::Refusal());
  RETURN_IF_ERROR(entry->Publish(threads));
  compiled.cache = {
      entry->is_reused() ? CacheOutcome::kReused : CacheOutcome::kWritten,
      Annotate(entry->problem(), "the cache " + options.cache.path)};
  if (!entry->problem().ok()) compiled.cache.kind = CacheOutcome::kFailed;
  return compiled;
}

}  // namespace inferry
