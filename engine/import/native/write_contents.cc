#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/graph.h"
#include "engine/import/native/contents.h"
#include "engine/import/native/operations.h"

namespace inferry::native {
namespace {

using nlohmann::json;

// Many readers of JSON hold every number as a double.
constexpr int64_t kMaxExactInteger = int64_t{1} << 53;

class Writer {
 public:
  absl::StatusOr<Contents> Write(const Model& model) && {
    AddGraph(*model.graph);
    RETURN_IF_ERROR(status_);
    const json description = {{"flat_arrays", model.takes_flat_arrays},
                              {"input_aliases", model.input_aliases},
                              {"sizes", std::move(sizes_)},
                              {"graphs", std::move(graphs_)}};
    return Contents{
        description.dump(-1, ' ', false, json::error_handler_t::replace),
        std::move(data_), version_};
  }

 private:
  static json Encode(bool value) { return value; }
  static json Encode(int value) { return value; }
  static json Encode(int64_t value) {
    const bool is_exact = value > -kMaxExactInteger && value < kMaxExactInteger;
    return is_exact ? json(value) : json(absl::StrCat(value));
  }
  static json Encode(uint64_t value) { return absl::StrCat(value); }
  static json Encode(double value) {
    if (std::isfinite(value)) return value;
    if (std::isnan(value)) return "nan";
    return value > 0 ? "inf" : "-inf";
  }
  static json Encode(const std::string& text) { return text; }
  static json Encode(DType dtype) { return std::string(NameOf(dtype)); }
  json Encode(const Type& type) {
    return {{"dtype", Encode(type.dtype)}, {"sizes", Encode(type.dims)}};
  }
  json Encode(const std::shared_ptr<const Graph>& graph) {
    return AddGraph(*graph);
  }
  template <typename T>
  json Encode(const std::vector<T>& items) {
    json list = json::array();
    for (const T& item : items) list.push_back(Encode(item));
    return list;
  }

  json Encode(const Dim& size) {
    if (size.is_constant()) return Encode(size.value());
    size_t index = std::ranges::find(listed_, size) - listed_.begin();
    if (index == listed_.size()) {
      json definition = Define(size);
      index = listed_.size();
      listed_.push_back(size);
      sizes_.push_back(std::move(definition));
    }
    return absl::StrCat("#", index);
  }

  json Define(const Dim& size) {
    if (!size.known()) {
      status_.Update(absl::InternalError("a size is unknown"));
      return {};
    }
    if (size.symbol())
      return {{"symbol", size.ToString()}, {"signed", size.HasSignedSymbol()}};
    DimFormula formula = FormulaOf(size);
    return {{"op", ChoiceOf(formula.kind).chosen},
            {"of", Encode(formula.operands)}};
  }

  json EncodePlace(const Choice& choice) {
    if (choice.chosen.empty())
      status_.Update(Unsupported("an attribute's value has no name"));
    return choice.chosen;
  }
  template <typename T>
  json EncodePlace(T* place) {
    return Encode(*place);
  }

  json EncodeConstant(const Tensor& tensor) {
    data_.append(-data_.size() % kTensorAlignment, '\0');
    json constant = {{"dtype", Encode(tensor.dtype())},
                     {"shape", Encode(tensor.shape())},
                     {"offset", data_.size()}};
    data_.append(reinterpret_cast<const char*>(tensor.bytes()),
                 tensor.byte_size());
    return constant;
  }

  json EncodeNode(const Node& node, const std::vector<int>& numbers) {
    const absl::StatusOr<const char*> name = NameOf(node.op);
    status_.Update(name.status());
    json encoded = {{"name", node.name},
                    {"op", name.value_or("")},
                    {"inputs", json::array()}};
    for (const Value input : node.inputs)
      encoded["inputs"].push_back(numbers[input.id]);
    if (std::holds_alternative<op::Attention>(node.op)) version_ = 2;
    Op op = node.op;
    for (const Attribute& attribute : AttributesOf(op)) {
      encoded[attribute.key] = std::visit(
          [this](const auto& place) { return this->EncodePlace(place); },
          attribute.place);
    }
    status_ = Annotate(status_, node.Label());
    return encoded;
  }

  size_t AddGraph(const Graph& graph) {
    const size_t index = graphs_.size();
    graphs_.push_back(nullptr);
    json encoded;
    for (const char* key : {"inputs", "constants", "nodes", "outputs"})
      encoded[key] = json::array();
    std::vector<int> numbers(graph.value_count());
    int count = 0;
    for (const Port& port : graph.inputs()) {
      numbers[port.value.id] = count++;
      encoded["inputs"].push_back(
          {{"name", port.name}, {"type", Encode(graph.type(port.value))}});
    }
    for (int id = 0; id < graph.value_count(); ++id) {
      if (const Tensor* tensor = graph.constant({id})) {
        numbers[id] = count++;
        encoded["constants"].push_back(EncodeConstant(*tensor));
      }
    }
    for (const Node& node : graph.nodes()) {
      if (!status_.ok()) break;
      encoded["nodes"].push_back(EncodeNode(node, numbers));
      for (const Value output : node.outputs) numbers[output.id] = count++;
    }
    for (const Port& port : graph.outputs()) {
      encoded["outputs"].push_back(
          {{"name", port.name}, {"value", numbers[port.value.id]}});
    }
    graphs_[index] = std::move(encoded);
    return index;
  }

  absl::Status status_;
  Dims listed_;  // Those that `sizes_` defines.
  json sizes_ = json::array();
  json graphs_ = json::array();
  std::string data_;
  uint32_t version_ = 1;
};

}  // namespace

absl::StatusOr<Contents> WriteContents(const Model& model) {
  return Writer().Write(model);
}

}  // namespace inferry::native
