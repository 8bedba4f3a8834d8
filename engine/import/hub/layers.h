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
  Value LayerNorm(Value x, const std::string& name);
  Value Linear(Value x, const std::string& name);
  // By the name that a config gives it, such as "relu".
  Value Activate(Value x, const std::string& function);

 private:
  Value OptionalBias(const std::string& name);

  Builder& builder_;
  const Safetensors& weights_;
};

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_LAYERS_H_
