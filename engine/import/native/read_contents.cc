#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "engine/backends/reference/evaluate.h"
#include "engine/base/status.h"
#include "engine/graph/builder.h"
#include "engine/graph/describe.h"
#include "engine/import/native/check_subgraphs.h"
#include "engine/import/native/contents.h"
#include "engine/import/native/operations.h"
#include "engine/model/json.h"
#include "engine/weights/whole_file.h"

namespace inferry::native {
namespace {

constexpr int kMaxNesting = 64;

Dim Evaluate(const DimFormula& formula) {
  const Dims& of = formula.operands;
  const auto takes = [&](size_t count) { return of.size() == count; };
  switch (formula.kind) {
    case DimFormula::kSum:
      return std::accumulate(of.begin(), of.end(), Dim(0));
    case DimFormula::kProduct:
      return Product(of);
    case DimFormula::kFloorDiv:
      return takes(2) ? FloorDiv(of[0], of[1]) : Dim::Unknown();
    case DimFormula::kMin:
      return takes(2) ? Min(of[0], of[1]) : Dim::Unknown();
    case DimFormula::kMax:
      return takes(2) ? Max(of[0], of[1]) : Dim::Unknown();
    case DimFormula::kBroadcast:
      return takes(2) ? BroadcastSize(of[0], of[1]) : Dim::Unknown();
    case DimFormula::kIfNegative:
      return takes(3) ? IfNegative(of[0], of[1], of[2]) : Dim::Unknown();
  }
  return Dim::Unknown();
}

// The first error sticks, and ends the reading at the next node.
class Reader {
 public:
  Reader(Json root, absl::string_view data)
      : root_(std::move(root)), data_(data), unread_bytes_(data.size()) {}

  absl::StatusOr<Model> Read() && {
    ExpectKeys(root_, {"flat_arrays", "input_aliases", "sizes", "graphs"});
    Model model;
    Decode(root_["flat_arrays"], model.takes_flat_arrays);
    for (const Json& size : ListIn(root_["sizes"])) {
      sizes_.push_back(ReadSize(size));
      RETURN_IF_ERROR(status());
    }
    graphs_ = ListIn(root_["graphs"]);
    if (graphs_.empty()) Fail(root_["graphs"], "is empty");
    RETURN_IF_ERROR(status());
    taken_graphs_.insert(0);
    ASSIGN_OR_RETURN(model.graph, ReadGraph(graphs_[0]));
    model.inputs = DescribeInputs(*model.graph);
    model.outputs = DescribeOutputs(*model.graph);
    if (model.outputs.empty()) return Invalid("the model has no outputs");
    for (const std::string& alias : root_["input_aliases"].Keys()) {
      const Json name = root_["input_aliases"][alias];
      model.input_aliases[alias] = name.String();
      RETURN_IF_ERROR(
          FindTensor(model.inputs, name.String(), name.key_path()).status());
    }
    RETURN_IF_ERROR(status());
    return model;
  }

 private:
  absl::Status status() const {
    return status_.ok() ? root_.status() : status_;
  }

  template <typename... Parts>
  void Fail(const Json& where, const Parts&... what) {
    if (status().ok()) status_ = Invalid(where.key_path(), " ", what...);
  }

  // A key that we do not know may change the meaning of those that we do.
  void ExpectKeys(const Json& object, const std::vector<const char*>& keys) {
    for (const char* key : keys) {
      if (object[key].is_null()) Fail(object[key], "is missing");
    }
    for (const std::string& key : object.Keys()) {
      if (std::ranges::count(keys, key) == 0) Fail(object[key], "is unknown");
    }
  }

  std::vector<Json> ListIn(const Json& json) {
    if (!json.is_list()) Fail(json, "must be a list");
    return json.Items();
  }

  static void Decode(const Json& json, bool& value) {
    value = json.Bool(false);
  }
  static void Decode(const Json& json, std::string& text) {
    text = json.String();
  }
  void Decode(const Json& json, int64_t& value) {
    if (json.is_null() ||
        (json.is_string() && !absl::SimpleAtoi(json.String(), &value))) {
      Fail(json, "must be a whole number");
    }
    if (!json.is_string()) value = json.Int(0);
  }
  void Decode(const Json& json, int& value) {
    int64_t wide = 0;
    Decode(json, wide);
    if (!std::in_range<int>(wide) || wide < 0) Fail(json, "is out of range");
    value = static_cast<int>(wide);
  }
  void Decode(const Json& json, uint64_t& value) {
    if (!absl::SimpleAtoi(json.String(), &value))
      Fail(json, "must be a string of digits");
  }
  void Decode(const Json& json, double& value) {
    if (!json.is_string()) {
      value = json.Number(0);
    } else if (!absl::SimpleAtod(json.String(), &value)) {
      Fail(json, "must be a number");
    }
  }
  void Decode(const Json& json, float& value) {
    double wide = 0;
    Decode(json, wide);
    value = static_cast<float>(wide);
  }
  void Decode(const Json& json, DType& dtype) {
    const std::optional<DType> named = DTypeNamed(json.String());
    if (!named) Fail(json, "is no element type");
    dtype = named.value_or(DType::kF32);
  }
  void Decode(const Json& json, Dim& size) {
    const std::string text = json.is_string() ? json.String() : "";
    absl::string_view digits = text;
    int64_t number = 0;
    if (!absl::ConsumePrefix(&digits, "#")) {
      Decode(json, number);
      size = number;
    } else if (absl::SimpleAtoi(digits, &number) && number >= 0 &&
               number < std::ssize(sizes_)) {
      size = sizes_[number];
    } else {
      Fail(json, "names no earlier size");
    }
  }
  void Decode(const Json& json, Type& type) {
    ExpectKeys(json, {"dtype", "sizes"});
    Decode(json["dtype"], type.dtype);
    Decode(json["sizes"], type.dims);
    Shape least;
    for (const Dim& size : type.dims)
      least.push_back(size.is_constant() ? size.value() : 1);
    if (!CheckedElementCount(least).ok()) Fail(json, "has impossible sizes");
  }
  void Decode(const Json& json, std::shared_ptr<const Graph>& graph) {
    int index = 0;
    Decode(json, index);
    if (index >= std::ssize(graphs_) || !taken_graphs_.insert(index).second)
      Fail(json, "must name a graph that nothing else uses");
    if (nesting_ == kMaxNesting)
      Fail(json, "nests graphs more than ", kMaxNesting, " deep");
    if (!status().ok()) return;
    ++nesting_;
    auto read = ReadGraph(graphs_[index]);
    --nesting_;
    status_.Update(read.status());
    graph = std::move(read).value_or(nullptr);
  }
  template <typename T>
  void Decode(const Json& json, std::vector<T>& items) {
    for (const Json& item : ListIn(json)) Decode(item, items.emplace_back());
  }

  void DecodePlace(const Json& json, const Choice& choice) {
    if (!choice.choose(json.String()))
      Fail(json, "is \"", json.String(), "\", which is unknown");
  }
  template <typename T>
  void DecodePlace(const Json& json, T* place) {
    Decode(json, *place);
  }

  Dim ReadSize(const Json& json) {
    if (!json["symbol"].is_null()) {
      ExpectKeys(json, {"symbol", "signed"});
      const std::string name = json["symbol"].String();
      return json["signed"].Bool(false) ? Dim::SignedSymbol(name)
                                        : Dim::Symbol(name);
    }
    ExpectKeys(json, {"op", "of"});
    DimFormula formula = {};
    DecodePlace(json["op"], ChoiceOf(formula.kind));
    Decode(json["of"], formula.operands);
    Dim size = Evaluate(formula);
    if (!size.known()) Fail(json, "cannot be worked out");
    return size;
  }

  absl::StatusOr<Tensor> ReadConstant(const Json& json) {
    ExpectKeys(json, {"dtype", "shape", "offset"});
    DType dtype = {};
    Shape shape;
    int64_t offset = 0;
    Decode(json["dtype"], dtype);
    Decode(json["shape"], shape);
    Decode(json["offset"], offset);
    RETURN_IF_ERROR(status());
    ASSIGN_OR_RETURN(const int64_t count,
                     Annotate(CheckedElementCount(shape), json.key_path()));
    const size_t bytes = count * SizeOf(dtype);
    // Constants share no bytes, so a small file cannot fill memory.
    if (bytes > unread_bytes_ || offset < 0 ||
        std::cmp_greater(offset, data_.size() - bytes)) {
      return Invalid(json.key_path(), " does not fit in the file's data");
    }
    unread_bytes_ -= bytes;
    return WholeFile::TensorAt(dtype, shape, data_.substr(offset, bytes));
  }

  Value ValueAt(const Json& json, const Values& values) {
    int number = 0;
    Decode(json, number);
    if (number >= 0 && number < std::ssize(values)) return values[number];
    Fail(json, "names no earlier value");
    return {};
  }

  void Define(const Json& where, const Dim& size) {
    const std::optional<SymbolId> symbol = size.symbol();
    if (!symbol) Fail(where, "has a size that must be a bare symbol");
    defined_.insert(symbol.value_or(0));
  }

  absl::StatusOr<Values> ReadNode(const Json& json, const Values& values,
                                  Builder& b) {
    std::optional<Op> op = OpNamed(json["op"].String());
    if (!op) {
      return Invalid(json["op"].key_path(), " is ",
                     json["op"].Dump().substr(0, 80),
                     ", which is no operation");
    }
    const std::vector<Attribute> attributes = AttributesOf(*op);
    std::vector<const char*> keys = {"name", "op", "inputs"};
    for (const Attribute& attribute : attributes) keys.push_back(attribute.key);
    ExpectKeys(json, keys);
    for (const Attribute& attribute : attributes) {
      std::visit(
          [&](const auto& place) { DecodePlace(json[attribute.key], place); },
          attribute.place);
    }
    Values inputs;
    std::vector<Type> types;
    for (const Json& input : ListIn(json["inputs"])) {
      inputs.push_back(ValueAt(input, values));
      types.push_back(b.type(inputs.back()));
    }
    b.SetName(json["name"].String());
    for (const Dim& size : SizesOf(*op)) {
      for (const SymbolId symbol : size.symbols()) {
        if (!defined_.contains(symbol))
          Fail(json, "uses the size ", size.ToString(), " before it is known");
      }
    }
    for (const Dim& symbol : SymbolsDefinedBy(*op)) Define(json, symbol);
    RETURN_IF_ERROR(status());
    b.Fail(CheckSubgraphs(*op, types));
    Values outputs = b.status().ok() ? b.EmitAll(*op, inputs) : Values{};
    RETURN_IF_ERROR(Annotate(
        b.status(), absl::StrCat(json.key_path(), " \"", b.name(), "\"")));
    return outputs;
  }

  Value ReadInput(const Json& json, Builder& b) {
    ExpectKeys(json, {"name", "type"});
    Type type;
    Decode(json["type"], type);
    for (const Dim& size : type.dims) {
      if (size.symbol() || (nesting_ == 0 && !size.is_constant()))
        Define(json, size);
    }
    return b.Input(json["name"].String(), type);
  }

  absl::StatusOr<std::shared_ptr<const Graph>> ReadGraph(const Json& json) {
    ExpectKeys(json, {"inputs", "constants", "nodes", "outputs"});
    Builder b(reference::Evaluate);
    Values values;
    for (const Json& input : ListIn(json["inputs"]))
      values.push_back(ReadInput(input, b));
    for (const Json& constant : ListIn(json["constants"])) {
      ASSIGN_OR_RETURN(Tensor tensor, ReadConstant(constant));
      values.push_back(b.Constant(std::move(tensor)));
    }
    for (const Json& node : ListIn(json["nodes"])) {
      RETURN_IF_ERROR(status());
      ASSIGN_OR_RETURN(const Values outputs, ReadNode(node, values, b));
      values.insert(values.end(), outputs.begin(), outputs.end());
    }
    for (const Json& output : ListIn(json["outputs"])) {
      ExpectKeys(output, {"name", "value"});
      b.Output(output["name"].String(), ValueAt(output["value"], values));
    }
    RETURN_IF_ERROR(status());
    return std::move(b).Finish();
  }

  const Json root_;
  const absl::string_view data_;
  size_t unread_bytes_;
  absl::Status status_;
  Dims sizes_;
  std::set<SymbolId> defined_;
  std::vector<Json> graphs_;
  std::set<int> taken_graphs_;
  int nesting_ = 0;
};

}  // namespace

absl::StatusOr<Model> ReadContents(const std::string& description,
                                   absl::string_view data) {
  ASSIGN_OR_RETURN(Json root, Json::Parse(description));
  return Reader(std::move(root), data).Read();
}

}  // namespace inferry::native
