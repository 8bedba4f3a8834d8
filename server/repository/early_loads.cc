#include "server/repository/early_loads.h"

#include <vector>

#include "engine/base/ledger.h"
#include "engine/download/hub_name.h"
#include "engine/weights/load_threads.h"
#include "inference/model_config.pb.h"
#include "server/repository/ensemble_config.h"
#include "server/repository/glance.h"
#include "server/repository/pipeline_config.h"

namespace inferry {

void EarlyLoads::Load(const Models& models, const std::string& config_name,
                      Loader& loader) {
  // Packing may quadruple weights, and each warm-up needs its own arena.
  constexpr uint64_t kMemoryPerByte = 4;
  constexpr uint64_t kMemoryPerLoad = uint64_t{1} << 30;
  std::vector<ModelSpec> specs;
  std::vector<absl::StatusOr<ModelPtr>*> results;
  Glances glances;
  uint64_t bytes = 0;
  for (const auto& [name, model] : models) {
    if (!model.is_wanted || model.claims.size() != 1 ||
        IsHubAddress(model.claims[0]))
      continue;
    bytes += glances.At(model.claims[0]).bytes;
    const ModelLayout layout = model.LayoutAt(model.claims[0]);
    const auto config =
        ReadTritonConfig(name, layout.folder, std::nullopt, config_name);
    if (!config.ok() || IsEnsemble(**config) ||
        (*config)->version_policy().has_specific() ||
        !PipelineMembersIn(layout).empty())
      continue;
    const auto& [number, files] = *layout.versions.rbegin();
    specs.push_back({name, absl::StrCat(number), files.path, layout.folder,
                     *config, [](const auto&, const auto&) {
                       return absl::AbortedError(
                           "its files changed while it loaded");
                     }});
    results.push_back(&results_[{files.path, files.fingerprint}]);
  }
  const size_t capacity = Ledger::Get().capacity();
  const uint64_t room = capacity - std::min(capacity, kMemoryPerByte * bytes);
  const int width = static_cast<int>(
      std::min<uint64_t>(loader.pool().size(), room / kMemoryPerLoad));
  if (width < 2 || specs.size() < 2) return Clear();
  const absl::Status status =
      LoadThreads{loader.pool(), width}.ForEach(specs.size(), [&](size_t i) {
        *results[i] = loader.Load(specs[i]);
        return absl::OkStatus();
      });
  if (!status.ok()) Clear();
  // Alone, it may fit.
  std::erase_if(results_, [](const auto& entry) {
    return absl::IsResourceExhausted(entry.second.status());
  });
}

std::optional<absl::StatusOr<ModelPtr>> EarlyLoads::Take(
    const VersionFiles& files) {
  auto found = results_.extract({files.path, files.fingerprint});
  if (!found) return std::nullopt;
  return std::move(found.mapped());
}

}  // namespace inferry
