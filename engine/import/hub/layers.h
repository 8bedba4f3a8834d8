// PyTorch's layers, with their weights from a checkpoint.

#ifndef ENGINE_IMPORT_HUB_LAYERS_H_
#define ENGINE_IMPORT_HUB_LAYERS_H_

#include <cstdint>
#include <string>

#include "engine/graph/builder.h"
#include "engine/import/hub/safetensors.h"

namespace inferry {

// Each `name` is a module's: its weights are name.weight, name.bias and so on.
// Maps are channels-last. Errors stick to the builder. Not thread-safe.
class Layers {
 public:
  static constexpr double kEpsilon = 1e-5;  // PyTorch's default.

  // Each is [batch, length, width].
  struct Projections {
    Value queries;
    Value keys;
    Value values;
    Value padding;  // Added to the scores, if it is valid.
  };

  Layers(Builder& builder, const Safetensors& weights)
      : builder_(builder), weights_(weights) {}

  Builder& builder() { return builder_; }
  bool ok() const { return builder_.status().ok(); }

  bool Has(const std::string& name) const {
    return weights_.Has(name + ".weight");
  }
  // For a module that releases of transformers have renamed.
  std::string Either(const std::string& name, const std::string& other) const {
    return Has(other) ? other : name;
  }
  Value Weight(const std::string& name, const char* part = "weight");

  // Padded to keep the size at a stride of 1.
  Value Conv(Value x, const std::string& name, int64_t stride = 1,
             int64_t dilation = 1);
  Value BatchNorm(Value x, const std::string& name);
  Value LayerNorm(Value x, const std::string& name, double epsilon = kEpsilon);
  Value Linear(Value x, const std::string& name) {
    return PartOfLinear(x, name, 0, 1);
  }
  // One of the equal parts of its outputs.
  Value PartOfLinear(Value x, const std::string& name, int part, int parts);
  // Scaled dot-product attention. `heads_key` is the config's name for `heads`.
  Value Attend(const Projections& in, const std::string& name, int64_t heads,
               const char* heads_key);
  // The attention module of ViT and its kin, with its four projections.
  Value VitAttention(Value x, const std::string& name, int64_t heads);
  // By the name that a config gives it, such as "relu".
  Value Activate(Value x, const std::string& function);

 private:
  Value OptionalBias(const std::string& name);

  Builder& builder_;
  const Safetensors& weights_;
};

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_LAYERS_H_
