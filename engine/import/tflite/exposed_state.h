// Makes a TFLite model's variables inputs and outputs of its graph, after its
// own. Errors stick to the builder. Not thread-safe.

#ifndef ENGINE_IMPORT_TFLITE_EXPOSED_STATE_H_
#define ENGINE_IMPORT_TFLITE_EXPOSED_STATE_H_

#include <map>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "engine/graph/builder.h"
#include "engine/import/tflite/definition.h"

namespace inferry::tflite_import {

class ExposedState {
 public:
  // A resource variable's name, or a variable tensor.
  using Variable = std::variant<std::string, const TensorDef*>;

  // Every variable tensor is exposed, and these resource variables.
  ExposedState(Builder& b, std::set<std::string> resources)
      : b_(b), resources_(std::move(resources)) {}

  bool Wants(const std::string& resource) const {
    return resources_.contains(resource);
  }
  // What the variable holds now. `first` is what it holds before the first
  // call, and must be constant when this call first reads it.
  Value Read(const Variable& variable, Value first);
  // Ignored for one that has not been read.
  void Write(const Variable& variable, Value value);

  // Adds the outputs, and gives each variable's first value, in their order.
  std::vector<Tensor> Finish();

 private:
  struct Exposure {
    Tensor first;
    Value latest;
    bool is_written = false;
  };

  Builder& b_;
  const std::set<std::string> resources_;
  std::map<Variable, size_t> places_;
  std::vector<Exposure> exposures_;
};

}  // namespace inferry::tflite_import

#endif  // ENGINE_IMPORT_TFLITE_EXPOSED_STATE_H_
