#include "engine/model/configure.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "engine/base/status.h"
#include "engine/model/config_file.h"
#include "engine/model/presets.h"
#include "engine/model/resolve.h"
#include "engine/model/unit_statistics.h"

namespace inferry {
namespace {

void NoteUnusable(absl::string_view reason, Model& model) {
  if (reason.empty()) return;
  absl::StrAppend(&model.unusable_settings,
                  model.unusable_settings.empty() ? "" : "; ", reason);
}

template <typename Spec>
absl::Status Adopt(absl::StatusOr<Spec> resolved, bool is_required,
                   std::optional<Spec>& spec, Model& model) {
  if (resolved.ok()) {
    spec = *std::move(resolved);
  } else if (is_required) {
    return resolved.status();
  } else {
    NoteUnusable(resolved.status().message(), model);
  }
  return absl::OkStatus();
}

absl::Status ConfigureInputs(const config::ModelConfig& stated,
                             config::ModelConfig& merged, Model& model) {
  ASSIGN_OR_RETURN(model.auxiliary_inputs,
                   ResolveAuxiliaryInputs(merged, model));
  if (!merged.has_image()) return absl::OkStatus();
  RETURN_IF_ERROR(Adopt(ResolveImage(*merged.mutable_image(), model),
                        stated.has_image(), model.image, model));
  if (!model.image) merged.clear_image();
  return absl::OkStatus();
}

std::string RefusalOfPictures(std::span<const ConfigLayer> own_files,
                              const config::Image& stated,
                              const config::Image& in_force) {
  for (const ConfigLayer& layer : own_files) {
    if (!layer.picture_refusal.empty()) return layer.picture_refusal;
  }
  return RefusalOfUnitStatistics(stated, in_force);
}

absl::Status ConfigureHeads(const config::ModelConfig& stated,
                            std::span<const FinalActivation> activations,
                            std::span<const DetectorHead> heads,
                            config::ModelConfig& merged, Model& model) {
  if (merged.has_detector()) {
    RETURN_IF_ERROR(
        Adopt(ResolveDetector(*merged.mutable_detector(), heads, model),
              stated.has_detector(), model.detector, model));
  }
  // Labels with no detector to use them are a classifier's.
  const bool implied = stated.label_names_size() > 0 && model.image &&
                       !merged.has_detector() && !merged.has_embedder();
  if (merged.has_classifier() || implied) {
    RETURN_IF_ERROR(Adopt(
        ResolveClassifier(*merged.mutable_classifier(), activations, model),
        stated.has_classifier(), model.classifier, model));
  }
  if (merged.has_embedder()) {
    RETURN_IF_ERROR(Adopt(ResolveEmbedder(*merged.mutable_embedder(), model),
                          stated.has_embedder(), model.embedder, model));
  }
  if (!model.embedder) merged.clear_embedder();
  if (!model.detector) merged.clear_detector();
  if (!model.classifier) merged.clear_classifier();
  return absl::OkStatus();
}

// Resolving drops the keys that do not go with the resize or the head. That
// suits those of the model's own files, but the user meant theirs to count.
absl::Status CheckAllInForce(const ConfigLayer& stated,
                             std::span<const Setting> in_force) {
  LayeredConfig alone;
  alone.Add(stated);
  for (const Setting& setting : alone.Settings()) {
    // With nothing to resize, a filter misleads nobody.
    if (setting.value.empty() || setting.key == "image.filter" ||
        std::ranges::count(in_force, setting.key, &Setting::key) > 0) {
      continue;
    }
    const char* cause = "detector.head";
    if (absl::StartsWith(setting.key, "image.")) cause = "image.resize";
    if (absl::StartsWith(setting.key, "image.stretch_") &&
        std::ranges::count(in_force, "image.short_side", &Setting::key) > 0) {
      cause = "image.short_side";
    }
    const auto other = std::ranges::find(in_force, cause, &Setting::key);
    if (other == in_force.end()) return Invalid(setting.key, " has no effect");
    return Invalid(setting.key, " has no effect, because ", other->key, " is ",
                   other->value, " (from ", other->source,
                   "); remove it, or set another ", other->key);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Configure(std::span<const ConfigLayer> own_files,
                       const config::ModelConfig& stated,
                       std::span<const FinalActivation> activations,
                       std::span<const DetectorHead> heads, Model& model) {
  if (stated.has_epoch() || stated.inputs_size() > 0 ||
      stated.has_random_seed()) {
    return Invalid(
        "epoch, inputs and random_seed are only for MXNet checkpoints");
  }
  LayeredConfig layers;
  for (const ConfigLayer& layer : own_files) {
    layers.Add(layer);
    NoteUnusable(layer.unusable, model);
  }
  // The sections of a preset are the user's choice as much as those typed out.
  config::ModelConfig chosen;
  if (stated.has_preset()) {
    ASSIGN_OR_RETURN(const ConfigLayer preset,
                     LayerOfPreset(stated, layers.merged(), model));
    layers.Add(preset);
    chosen = preset.config;
  }
  chosen.MergeFrom(stated);
  const ConfigLayer top = {.source = kConfigFileName, .config = stated};
  layers.Add(top);
  config::ModelConfig& merged = layers.merged();
  model.labels.assign(merged.label_names().begin(), merged.label_names().end());
  model.contexts.assign(stated.contexts().begin(), stated.contexts().end());
  if (stated.reset_state()) model.carried_state.clear();
  if (stated.has_precision())
    model.precision = static_cast<Precision>(stated.precision());
  RETURN_IF_ERROR(ConfigureInputs(chosen, merged, model));
  if (model.image) {
    model.image->refusal =
        RefusalOfPictures(stated.has_preset() ? own_files.first(0) : own_files,
                          stated.image(), merged.image());
  }
  RETURN_IF_ERROR(ConfigureHeads(chosen, activations, heads, merged, model));
  const std::vector<Setting> in_force = layers.Settings();
  model.settings.insert(model.settings.end(), in_force.begin(), in_force.end());
  return CheckAllInForce(top, model.settings);
}

}  // namespace inferry
