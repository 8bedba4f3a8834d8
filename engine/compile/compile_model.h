// From a model to networks that are ready to serve, through the cache. The
// server and `inferry compile` share it, and so find each other's entries.
// Thread-safe.

#ifndef ENGINE_COMPILE_COMPILE_MODEL_H_
#define ENGINE_COMPILE_COMPILE_MODEL_H_

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/compile/row_time.h"
#include "engine/model/model.h"
#include "engine/runtime/network.h"
#include "engine/text/text_model.h"
#include "engine/vision/vision_model.h"
#include "engine/weights/cache_folder.h"
#include "engine/weights/model_sources.h"

namespace inferry {

struct CompileOptions {
  std::span<const Context* const> contexts;  // At least one.
  Precision precision = Precision::kF32;
  int width = 0;  // As Network::Run's.
  CacheFolder cache;
  std::function<void(const std::string&)> warn;
};

// What the cache did for a load.
struct CacheOutcome {
  enum Kind : uint8_t { kUnused, kReused, kWritten, kFailed };

  Kind kind = kUnused;
  absl::Status problem;  // Of kFailed.
};

struct CompiledModel {
  struct Replica {
    std::unique_ptr<Network> network;
    RowTime row_time;  // Not on a GPU.
  };

  std::vector<Replica> replicas;  // One for each context.
  CacheOutcome cache;
};

// Takes the graph out of `model`, which was loaded while `sources` were
// recorded. `vision` and `text` are its own, and the first learns whether its
// head fits the network's answers.
absl::StatusOr<CompiledModel> CompileModel(Model& model,
                                           const ModelSources& sources,
                                           VisionModel& vision,
                                           const TextModel& text,
                                           const CompileOptions& options);

}  // namespace inferry

#endif  // ENGINE_COMPILE_COMPILE_MODEL_H_
