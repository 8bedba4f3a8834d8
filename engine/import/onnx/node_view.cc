#include "engine/import/onnx/node_view.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "engine/graph/compose.h"

namespace inferry::onnx_import {

NodeView::NodeView(Builder& builder, const NodeDef& node, Attributes attributes,
                   Values inputs, int64_t opset)
    : builder_(builder),
      attributes_(std::move(attributes)),
      inputs_(std::move(inputs)),
      outputs_(node.outputs.size()),
      opset_(opset) {}

Value NodeView::Input(int index) {
  const Value value = OptionalInput(index);
  if (value.valid()) return value;
  return builder_.Fail(Invalid("input ", index, " is missing"));
}

Value NodeView::OptionalInput(int index) {
  inputs_read_ = std::max(inputs_read_, index + 1);
  return index < std::ssize(inputs_) ? inputs_[index] : Value{};
}

Values NodeView::AllInputs() {
  Values all = {Input(0)};
  for (int i = 1; i < std::ssize(inputs_); ++i) all.push_back(Input(i));
  return all;
}

Value NodeView::ScalarInput(int index) {
  const Value value = Input(index);
  if (const Dim count = Product(builder_.dims(value));
      count.is_constant() && count != 1) {
    return builder_.Fail(Invalid("input ", index, " must be one number, not ",
                                 ToString(builder_.type(value))));
  }
  return builder_.Reshape(value, {});
}

std::optional<Shape> NodeView::ConstantInput(int index, const char* what) {
  const Value value = OptionalInput(index);
  if (!value.valid()) return std::nullopt;
  std::optional<Shape> numbers = ConstantShape(builder_.ToSizes(value));
  if (numbers) return numbers;
  builder_.Fail(Unsupported("input \"", what,
                            "\" is supported only when it is a constant"));
  return Shape();
}

std::optional<Shape> NodeView::IntsOrConstantInput(const char* name,
                                                   int index) {
  return Has(name) ? Ints(name) : ConstantInput(index, name);
}

std::optional<Dims> NodeView::IntsOrSizesInput(const char* name, int index) {
  if (Has(name)) return ToDims(Ints(name));
  const Value value = OptionalInput(index);
  if (!value.valid()) return std::nullopt;
  return builder_.ToSizes(value);
}

template <typename T>
const T* NodeView::Find(const char* name, const char* kind, bool required) {
  attributes_read_.emplace_back(name);
  const std::string label = absl::StrCat("attribute \"", name, "\"");
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) {
    if (required) builder_.Fail(Invalid(label, " is missing"));
    return nullptr;
  }
  if (const T* value = std::get_if<T>(&found->second)) return value;
  const auto* error = std::get_if<absl::Status>(&found->second);
  builder_.Fail(error != nullptr ? Annotate(*error, label)
                                 : Invalid(label, " must be ", kind));
  return nullptr;
}

int64_t NodeView::Int(const char* name) {
  const auto* value = Find<int64_t>(name, "an integer", true);
  return value != nullptr ? *value : 0;
}

int64_t NodeView::Int(const char* name, int64_t otherwise) {
  const auto* value = Find<int64_t>(name, "an integer", false);
  return value != nullptr ? *value : otherwise;
}

bool NodeView::Flag(const char* name, bool otherwise) {
  const int64_t value = Int(name, otherwise ? 1 : 0);
  // Runtimes disagree on what other numbers mean.
  if (value != 0 && value != 1) {
    builder_.Fail(
        Invalid("attribute \"", name, "\" must be 0 or 1, not ", value));
  }
  return value == 1;
}

float NodeView::Float(const char* name, float otherwise) {
  const auto* value = Find<float>(name, "a float", false);
  return value != nullptr ? *value : otherwise;
}

std::string NodeView::String(const char* name, const char* otherwise) {
  const auto* value = Find<std::string>(name, "a string", otherwise == nullptr);
  if (value != nullptr) return *value;
  return otherwise != nullptr ? otherwise : "";
}

Shape NodeView::Ints(const char* name, Shape otherwise) {
  const auto* value = Find<Shape>(name, "a list of integers", false);
  if (value != nullptr) return *value;
  return otherwise;
}

std::vector<float> NodeView::Floats(const char* name) {
  const auto* value = Find<std::vector<float>>(name, "a list of floats", true);
  return value != nullptr ? *value : std::vector<float>();
}

std::vector<std::string> NodeView::Strings(const char* name) {
  const auto* value =
      Find<std::vector<std::string>>(name, "a list of strings", true);
  return value != nullptr ? *value : std::vector<std::string>();
}

Tensor NodeView::TensorValue(const char* name) {
  const auto* value = Find<Tensor>(name, "a tensor", true);
  return value != nullptr ? *value : Tensor();
}

const GraphDef* NodeView::Subgraph(const char* name) {
  const auto* value =
      Find<std::shared_ptr<const GraphDef>>(name, "a graph", true);
  return value != nullptr ? value->get() : nullptr;
}

DType NodeView::TypeCode(const char* name, DType otherwise) {
  if (!Has(name)) return otherwise;
  const absl::StatusOr<DType> dtype = ElementType(Int(name));
  if (dtype.ok()) return *dtype;
  builder_.Fail(
      Annotate(dtype.status(), absl::StrCat("attribute \"", name, "\"")));
  return otherwise;
}

int NodeView::Axis(const char* name, int64_t otherwise, int rank) {
  const absl::StatusOr<int> axis = ResolveAxis(Int(name, otherwise), rank);
  if (axis.ok()) return *axis;
  builder_.Fail(
      Annotate(axis.status(), absl::StrCat("attribute \"", name, "\"")));
  return 0;
}

size_t NodeView::ChoiceIndex(const char* name,
                             const std::vector<const char*>& names) {
  const std::string text = String(name, names[0]);
  const auto found = std::find(names.begin(), names.end(), text);
  if (found != names.end()) return found - names.begin();
  builder_.Fail(Unsupported("attribute ", name, "=\"", text,
                            "\" is not supported; expected ",
                            absl::StrJoin(names, " or ")));
  return 0;
}

void NodeView::Require(const char* name, const char* only) {
  ChoiceIndex(name, {only});
}

void NodeView::Require(const char* name, int64_t only) {
  if (const int64_t value = Int(name, only); value != only) {
    builder_.Fail(Unsupported("attribute ", name, "=", value,
                              " is not supported; expected ", only));
  }
}

void NodeView::Ignore(std::initializer_list<const char*> names) {
  attributes_read_.insert(attributes_read_.end(), names.begin(), names.end());
}

void NodeView::SetOutput(int index, Value value) {
  if (index < output_count()) outputs_[index] = value;
}

Values NodeView::Finish() {
  for (const auto& [name, value] : attributes_) {
    // ONNX leaves names with two underscores to tools.
    if (!name.starts_with("__") &&
        std::find(attributes_read_.begin(), attributes_read_.end(), name) ==
            attributes_read_.end()) {
      builder_.Fail(Unsupported("attribute \"", name, "\" is not supported"));
    }
  }
  for (int i = inputs_read_; i < std::ssize(inputs_); ++i) {
    if (inputs_[i].valid())
      builder_.Fail(Unsupported("input ", i, " is not supported"));
  }
  return outputs_;
}

}  // namespace inferry::onnx_import
