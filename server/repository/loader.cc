#include "server/repository/loader.h"

#include <memory>
#include <utility>

#include "absl/strings/str_format.h"
#include "engine/base/free_pages.h"
#include "engine/base/memory_scope.h"
#include "engine/base/status.h"
#include "server/base/heap.h"
#include "server/base/log.h"
#include "server/base/priority.h"
#include "server/base/text.h"
#include "server/servables/network/loaded_network.h"

namespace inferry {

Loader::Loader(ServingResources resources) : resources_(std::move(resources)) {
  background_.Soon(LowerOwnPriority);
}

absl::StatusOr<ModelPtr> Loader::Load(const ModelSpec& spec) {
  const std::string title =
      absl::StrCat(Quoted(spec.name), " version ", spec.version);
  LogInfo(absl::StrCat("loading ", title, " from ", spec.path));
  const Pacing pacing = pacing_;
  const bool yields = pacing == kYielding;
  reaper_.Await([] {});  // What was just unloaded makes room.
  LoadInProgress load(/*is_alone=*/pacing == kAtStart);
  const auto run = [&](const std::function<absl::Status()>& work) {
    if (pacing == kAtStart) return load.Run(work);
    absl::Status status;
    const auto stoppably = [&] {
      const RunScope scope(&control_);
      status = load.Run(work);
    };
    yields ? background_.Await(stoppably) : stoppably();
    return status;
  };
  const Clock::time_point start = Clock::now();
  absl::StatusOr<std::unique_ptr<Servable>> loaded = CatchExceptions(
      [&] { return LoadServable(spec, resources_, {run, yields ? 1 : 0}); });
  if (yields) background_.Soon(TrimOwnHeap);
  if (loaded.ok()) {
    if (absl::Status room = LoadInProgress::CheckRoomToServe(); !room.ok())
      loaded = std::move(room);
  }
  metrics().loads().CountLoad(loaded.ok(), Clock::now() - start);
  if (!loaded.ok()) {
    LogError(
        absl::StrCat("cannot load ", title, ": ", loaded.status().message()));
    return loaded.status();
  }
  const std::string unbatchable = (*loaded)->UnbatchableReason();
  const LoadedNetwork* const network = (*loaded)->network();
  const bool is_reused = network != nullptr &&
                         network->cache_outcome().kind == CacheOutcome::kReused;
  LogInfo(absl::StrFormat(
      "loaded %s in %.2f s on %s%s%s%s", title, Seconds(Clock::now() - start),
      (*loaded)->ListContexts(), is_reused ? ", from the cache" : "",
      unbatchable.empty() ? "" : "; it is not batched: ", unbatchable));
  const size_t bytes = (*loaded)->MeasureMemory().weight_bytes_on_host();
  return ModelPtr(loaded->release(), [this, bytes](const Servable* model) {
    ++being_freed_;
    bytes_being_freed_ += bytes;
    reaper_.Soon([this, model, bytes] {
      delete model;
      bytes_being_freed_ -= bytes;
      --being_freed_;
      // Each trim walks the whole heap, so many unloads share one.
      if (std::exchange(trim_is_due_, true)) return;
      reaper_.Soon([this] {
        trim_is_due_ = false;
        ReleaseFreePages();
        background_.Soon(TrimOwnHeap);
      });
    });
  });
}

}  // namespace inferry
