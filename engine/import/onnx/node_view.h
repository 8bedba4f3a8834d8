// One ONNX node, as the function that lowers its operator sees it.

#ifndef ENGINE_IMPORT_ONNX_NODE_VIEW_H_
#define ENGINE_IMPORT_ONNX_NODE_VIEW_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/graph/builder.h"
#include "engine/import/onnx/definition.h"

namespace inferry::onnx_import {

// Errors stick to the builder, and the accessor then returns a harmless value.
// It notes what was asked for, so that Finish can refuse an attribute or an
// input that the lowering would otherwise ignore. Not thread-safe.
class NodeView {
 public:
  // An input that is left out is an invalid Value.
  NodeView(Builder& builder, const NodeDef& node, Attributes attributes,
           Values inputs, int64_t opset);

  bool ok() const { return builder_.status().ok(); }
  int64_t opset() const { return opset_; }

  Value Input(int index);
  Value OptionalInput(int index);  // Invalid if it is left out.
  Values AllInputs();
  int input_count() const { return static_cast<int>(inputs_.size()); }
  // An input's one element, with rank 0.
  Value ScalarInput(int index);
  // The whole numbers of an input that must be known at load, if it is there.
  // `what` names it in messages.
  std::optional<Shape> ConstantInput(int index, const char* what);
  // Many lists were an attribute before they became an input.
  std::optional<Shape> IntsOrConstantInput(const char* name, int index);
  std::optional<Dims> IntsOrSizesInput(const char* name, int index);

  bool Has(const char* name) const { return attributes_.contains(name); }
  int64_t Int(const char* name);
  int64_t Int(const char* name, int64_t otherwise);
  bool Flag(const char* name, bool otherwise = false);
  float Float(const char* name, float otherwise);
  // With no default, the attribute is required.
  std::string String(const char* name, const char* otherwise = nullptr);
  Shape Ints(const char* name, Shape otherwise = {});
  std::vector<float> Floats(const char* name);
  std::vector<std::string> Strings(const char* name);
  Tensor TensorValue(const char* name);
  const GraphDef* Subgraph(const char* name);
  DType TypeCode(const char* name, DType otherwise);
  // An axis attribute as an index into `rank` axes.
  int Axis(const char* name, int64_t otherwise, int rank);

  // What the text of an attribute stands for. The first is the default.
  template <typename T>
  T Choice(const char* name,
           std::initializer_list<std::pair<const char*, T>> choices) {
    std::vector<const char*> names;
    for (const auto& choice : choices) names.push_back(choice.first);
    return choices.begin()[ChoiceIndex(name, names)].second;
  }
  // Refuses any value of an attribute but its default.
  void Require(const char* name, const char* only);
  void Require(const char* name, int64_t only);
  // For attributes that cannot change the result.
  void Ignore(std::initializer_list<const char*> names);

  int output_count() const { return static_cast<int>(outputs_.size()); }
  void SetOutput(int index, Value value);
  // The outputs. One that was not set is an invalid Value.
  Values Finish();

 private:
  template <typename T>
  const T* Find(const char* name, const char* kind, bool required);
  size_t ChoiceIndex(const char* name, const std::vector<const char*>& names);

  Builder& builder_;
  Attributes attributes_;
  std::vector<std::string> attributes_read_;
  Values inputs_;
  int inputs_read_ = 0;
  Values outputs_;
  int64_t opset_;
};

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_NODE_VIEW_H_
