// From one version's files and its config to a servable. Thread-safe.

#ifndef SERVER_REPOSITORY_LOAD_SERVABLE_H_
#define SERVER_REPOSITORY_LOAD_SERVABLE_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "engine/runtime/contexts.h"
#include "engine/tensor/precision.h"
#include "engine/vision/geometry.h"
#include "engine/weights/cache_folder.h"
#include "server/metrics/metrics.h"
#include "server/repository/triton_config.h"
#include "server/scheduling/scheduler.h"
#include "server/servables/members.h"
#include "server/servables/network/executors.h"
#include "server/servables/servable.h"

namespace inferry {

// What all models share. Each must outlive them.
struct ServingResources {
  Contexts& contexts;
  Scheduler& scheduler;
  Executors& executors;
  Metrics& metrics;
  // For a model whose config does not say.
  std::string default_context;
  Precision default_precision;
  int64_t max_picture_pixels = kMaxPicturePixels;
  PictureLimits picture_limits;
  CacheFolder cache;
};

// One version's files.
struct ModelSpec {
  std::string name;
  std::string version;
  std::string path;
  std::string folder;  // The model's, above its versions. May be empty.
  ConfigPtr config;
  FindModel find_member;  // It may be kept as long as the servable lives.
};

// How the costly parts of a load are run.
struct Pace {
  std::function<absl::Status(const std::function<absl::Status()>&)> run;
  int width = 0;  // Of its packing and its warm-up runs.
};

absl::StatusOr<std::unique_ptr<Servable>> LoadServable(
    const ModelSpec& spec, const ServingResources& resources, const Pace& pace);

}  // namespace inferry

#endif  // SERVER_REPOSITORY_LOAD_SERVABLE_H_
