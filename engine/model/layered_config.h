// Settings from several sources, merged key by key.

#ifndef ENGINE_MODEL_LAYERED_CONFIG_H_
#define ENGINE_MODEL_LAYERED_CONFIG_H_

#include <map>
#include <string>
#include <vector>

#include "engine/model/config.pb.h"
#include "engine/model/model.h"

namespace inferry {

// What one file says about a model.
struct ConfigLayer {
  std::string source;  // "preprocessor_config.json".
  config::ModelConfig config;
  // What it says that cannot be put in a config, for Model::unusable_settings.
  std::string unusable;
  // What the user must state before it takes pictures, for ImageSpec::refusal.
  std::string picture_refusal;
};

// Thread-compatible.
class LayeredConfig {
 public:
  // Each key of `layer` replaces that of the layers before it.
  void Add(const ConfigLayer& layer);

  // Keys that are set through this count as defaults.
  config::ModelConfig& merged() { return merged_; }

  // Every key that is set, with its source.
  std::vector<Setting> Settings() const;

 private:
  config::ModelConfig merged_;
  std::map<std::string, std::string> source_of_key_;
};

}  // namespace inferry

#endif  // ENGINE_MODEL_LAYERED_CONFIG_H_
