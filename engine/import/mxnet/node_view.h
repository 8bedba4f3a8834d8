// One node of an MXNet symbol, as the function that lowers its operator sees
// it.

#ifndef ENGINE_IMPORT_MXNET_NODE_VIEW_H_
#define ENGINE_IMPORT_MXNET_NODE_VIEW_H_

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "engine/graph/builder.h"

namespace inferry::mxnet_import {

// As the file spells them: "(3L, 3L)", "True", "None".
using Attributes = std::map<std::string, std::string>;

// An attribute that is "None" counts as absent. One that is read with no
// default is required.
//
// Errors stick to the builder, and the accessor then returns a harmless value.
// It notes what was asked for, so that Finish can refuse an attribute that the
// lowering would otherwise ignore. Not thread-safe.
class NodeView {
 public:
  // An input with no value, such as a label, is an invalid Value.
  NodeView(Builder& builder, std::string name, std::string op,
           Attributes attributes, Values inputs, std::optional<uint64_t> seed,
           bool follows_inferred_size = false);

  bool ok() const { return builder_.status().ok(); }
  const std::string& name() const { return name_; }
  // As the file has it, which may be an alias.
  const std::string& op() const { return op_; }

  int input_count() const { return static_cast<int>(inputs_.size()); }
  Value Input(int index);
  Value OptionalInput(int index) const;  // Invalid if there is none.
  Values AllInputs();                    // At least one.
  // Whether an input comes of a tensor with a size that MXNet infers from its
  // uses. That size is 1 here, and must broadcast.
  bool follows_inferred_size() const { return follows_inferred_size_; }

  bool Has(const char* name) const;
  // For the few attributes whose default is not None.
  bool IsNone(const char* name) const;
  // Whole numbers must fit in 32 bits.
  int64_t Int(const char* name, std::optional<int64_t> otherwise = {});
  double Float(const char* name, std::optional<double> otherwise = {});
  bool Flag(const char* name, bool otherwise = false);
  std::string String(const char* name, const char* otherwise = nullptr);
  // Tuples. A bare number is a tuple of one.
  Shape Ints(const char* name, Shape otherwise = {});
  std::vector<double> Floats(const char* name,
                             std::vector<double> otherwise = {});
  std::vector<std::optional<int64_t>> IntsOrNones(const char* name);
  // "float32" and so on. "-1" counts as absent.
  DType ElementType(const char* name, DType otherwise);
  // An axis attribute as an index into `rank` axes.
  int Axis(const char* name, std::optional<int64_t> otherwise, int rank);

  // What the text of an attribute stands for. The first is the default.
  template <typename T>
  T Choice(const char* name,
           std::initializer_list<std::pair<const char*, T>> choices) {
    std::vector<const char*> names;
    for (const auto& choice : choices) names.push_back(choice.first);
    return choices.begin()[ChoiceIndex(name, names)].second;
  }
  // For attributes that cannot change the result. Those for tuning, and
  // annotations such as lr_mult and __shape__, are always ignored.
  void Ignore(std::initializer_list<const char*> names);
  // Fails with 'attribute "NAME" is "VALUE"; expected EXPECTED'.
  Value Refuse(const char* name, const std::string& expected);

  // For one Draw: a new seed each time, or none if the model has none.
  std::optional<uint64_t> NextSeed();

  // For outputs after the first, which the lowering returns.
  void SetOutput(int index, Value value);
  // The outputs, or none after an error.
  Values Finish(Value first_output);

 private:
  const std::string* Find(const char* name, bool required);
  size_t ChoiceIndex(const char* name, const std::vector<const char*>& names);

  Builder& builder_;
  std::string name_;
  std::string op_;
  Attributes attributes_;
  std::set<std::string> attributes_read_;
  Values inputs_;
  Values outputs_;
  std::optional<uint64_t> seed_;
  bool follows_inferred_size_;
};

}  // namespace inferry::mxnet_import

#endif  // ENGINE_IMPORT_MXNET_NODE_VIEW_H_
