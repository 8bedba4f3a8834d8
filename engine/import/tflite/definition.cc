#include "engine/import/tflite/definition.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "engine/base/status.h"
#include "engine/import/tflite/flat_buffer.h"
#include "engine/import/tflite/schema_generated.h"

namespace inferry::tflite_import {
namespace {

using flatbuffers::Offset;
using flatbuffers::Vector;
using schema::TensorType;

constexpr uint32_t kSchemaVersion = 3;

struct ElementType {
  TensorType type;
  DType dtype;
  int packed_bits = 0;
  bool is_complex = false;
};

// A resource is held as its number.
constexpr auto kElementTypes = std::to_array<ElementType>({
    {TensorType::FLOAT32, DType::kF32},
    {TensorType::FLOAT16, DType::kF16},
    {TensorType::INT32, DType::kI32},
    {TensorType::UINT8, DType::kU8},
    {TensorType::INT64, DType::kI64},
    {TensorType::BOOL, DType::kBool},
    {TensorType::INT16, DType::kI16},
    {TensorType::COMPLEX64, DType::kF32, 0, true},
    {TensorType::INT8, DType::kI8},
    {TensorType::FLOAT64, DType::kF64},
    {TensorType::COMPLEX128, DType::kF64, 0, true},
    {TensorType::UINT64, DType::kU64},
    {TensorType::RESOURCE, DType::kI32},
    {TensorType::UINT32, DType::kU32},
    {TensorType::UINT16, DType::kU16},
    {TensorType::INT4, DType::kI8, 4},
    {TensorType::BFLOAT16, DType::kBF16},
    {TensorType::INT2, DType::kI8, 2},
    {TensorType::UINT4, DType::kU8, 4},
});

absl::Status ReadElementType(TensorType type, TensorDef& def) {
  const auto* known =
      std::ranges::find(kElementTypes, type, &ElementType::type);
  if (known == kElementTypes.end()) {
    std::string name = schema::EnumNameTensorType(type);
    if (name.empty()) name = absl::StrCat(static_cast<uint8_t>(type));
    return Unsupported("element type ", name, " is not supported");
  }
  def.dtype = known->dtype;
  def.packed_bits = known->packed_bits;
  def.is_complex = known->is_complex;
  return absl::OkStatus();
}

// Copies a verified file into a FileDef, within MaxCopiedBytes.
class FileReader {
 public:
  explicit FileReader(const std::string& bytes)
      : bytes_(bytes),
        copies_left_(static_cast<int64_t>(MaxCopiedBytes(bytes))) {}

  absl::StatusOr<FileDef> Read(const schema::Model& model) && {
    const absl::Status status = ReadParts(model);
    // What was not copied explains whatever else went wrong.
    if (copies_left_ < 0) return Damaged();
    RETURN_IF_ERROR(status);
    return std::move(file_);
  }

 private:
  // `part`, or null once too much has been copied.
  template <typename Part>
  const Part* Paid(const Part* part) {
    copies_left_ -= OrEmpty(part).size() * sizeof(typename Part::return_type);
    return copies_left_ < 0 ? nullptr : part;
  }

  // Large files keep data after the FlatBuffer. An offset of 1 is a converter's
  // placeholder.
  absl::StatusOr<absl::string_view> DataOf(const Vector<uint8_t>* inside,
                                           uint64_t offset,
                                           uint64_t size) const {
    if (offset <= 1) return BytesOf(inside);
    if (offset > bytes_.size() || size > bytes_.size() - offset) {
      return Invalid("it is cut short: ", size, " bytes at offset ", offset,
                     " lie past its end");
    }
    return bytes_.substr(offset, size);
  }

  absl::Status ReadQuantization(const schema::QuantizationParameters& table,
                                TensorDef& def) {
    using Details = schema::QuantizationDetails;
    if (!IsInteger(def.dtype)) return absl::OkStatus();
    if (table.details_type() == Details::BlockwiseQuantization) {
      def.blocks = table.details_as_BlockwiseQuantization();
      return absl::OkStatus();
    }
    if (table.details_type() != Details::NONE)
      return Unsupported("its quantization is not supported");
    def.scales = NumbersOf<float>(Paid(table.scale()));
    // Converters write a scale of 0 for plain integers.
    if (def.scales.size() == 1 && def.scales[0] == 0) def.scales.clear();
    if (def.scales.empty()) return absl::OkStatus();
    def.zeros = NumbersOf<int32_t>(Paid(table.zero_point()));
    def.quantized_axis =
        def.shape.size() == 1 ? 0 : table.quantized_dimension();
    if (def.zeros.size() <= 1)
      def.zeros.resize(def.scales.size(), def.zeros.empty() ? 0 : def.zeros[0]);
    const auto is_scale = [](float x) { return x >= 0 && std::isfinite(x); };
    if (def.zeros.size() != def.scales.size() ||
        !std::ranges::all_of(def.scales, is_scale)) {
      return Invalid(
          "expected finite, positive scales, each with a zero point");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<TensorDef> ReadTensor(const schema::Tensor& table) {
    TensorDef def = {
        .name = TextOf(Paid(table.name())),
        .shape = NumbersOf<int64_t>(Paid(table.shape())),
        .signature = NumbersOf<int64_t>(Paid(table.shape_signature())),
        .is_variable = table.is_variable(),
        .sparsity = table.sparsity()};
    const uint32_t buffer = table.buffer();
    if (buffer != 0 && buffer >= buffers_.size())
      return Invalid("tensor \"", def.name, "\": there is no buffer ", buffer);
    if (buffer != 0) def.data = buffers_[buffer];
    def.support = ReadElementType(table.type(), def);
    def.support.Update(ReadQuantization(OrEmpty(table.quantization()), def));
    if (table.external_buffer() != 0)
      def.support = Unsupported("weights in another file are not supported");
    return def;
  }

  absl::StatusOr<std::vector<int>> ReadIndices(const Vector<int32_t>* list,
                                               const SubgraphDef& graph,
                                               int lowest = 0) {
    std::vector<int> indices = NumbersOf<int>(Paid(list));
    for (const int index : indices) {
      if (index < lowest || index >= std::ssize(graph.tensors))
        return Invalid("there is no tensor ", index);
    }
    return indices;
  }

  absl::StatusOr<OperatorDef> ReadOperator(const schema::Operator& table,
                                           const SubgraphDef& graph) {
    OperatorDef def = {.code = static_cast<int>(table.opcode_index()),
                       .table = &table};
    if (table.opcode_index() >= file_.operator_names.size())
      return Invalid("there is no operator code ", def.code);
    ASSIGN_OR_RETURN(def.inputs, ReadIndices(table.inputs(), graph, kNoTensor));
    ASSIGN_OR_RETURN(def.outputs, ReadIndices(table.outputs(), graph));
    ASSIGN_OR_RETURN(
        def.custom_options,
        DataOf(table.custom_options(), table.large_custom_options_offset(),
               table.large_custom_options_size()));
    return def;
  }

  absl::StatusOr<SubgraphDef> ReadSubgraph(const schema::SubGraph& table) {
    SubgraphDef graph;
    for (const schema::Tensor* one : OrEmpty(table.tensors())) {
      ASSIGN_OR_RETURN(graph.tensors.emplace_back(), ReadTensor(*one));
    }
    ASSIGN_OR_RETURN(graph.inputs, ReadIndices(table.inputs(), graph));
    ASSIGN_OR_RETURN(graph.outputs, ReadIndices(table.outputs(), graph));
    for (const schema::Operator* one : OrEmpty(table.operators())) {
      const std::string where =
          absl::StrCat("operator ", graph.operators.size());
      ASSIGN_OR_RETURN(graph.operators.emplace_back(),
                       Annotate(ReadOperator(*one, graph), where));
    }
    return graph;
  }

  // Codes past 127 need the newer field, which older files lack.
  std::string OperatorName(const schema::OperatorCode& table) {
    using schema::BuiltinOperator;
    const BuiltinOperator code = std::max(
        BuiltinOperator{table.deprecated_builtin_code()}, table.builtin_code());
    if (code == BuiltinOperator::CUSTOM)
      return TextOf(Paid(table.custom_code()));
    const std::string name = schema::EnumNameBuiltinOperator(code);
    return name.empty()
               ? absl::StrCat("built-in operator ", static_cast<int>(code))
               : name;
  }

  absl::StatusOr<std::vector<std::string>> PortNames(
      const std::vector<int>& ports,
      const Vector<Offset<schema::TensorMap>>* entries, const char* kind) {
    constexpr size_t kMaxPorts = 1 << 12;
    constexpr size_t kMaxNameBytes = 1 << 12;
    if (ports.size() > kMaxPorts)
      return Unsupported("more than ", kMaxPorts, " ", kind, "s are too many");
    std::map<int64_t, std::string> signed_names;
    for (const schema::TensorMap* one : OrEmpty(entries))
      signed_names.emplace(one->tensor_index(), TextOf(Paid(one->name())));
    std::vector<std::string> names;
    std::set<std::string> taken;
    for (const int port : ports) {
      std::string name = signed_names[port];
      if (name.empty()) name = file_.subgraphs[0].tensors[port].name;
      if (name.empty() || name.size() > kMaxNameBytes)
        name = absl::StrCat(kind, "_", names.size());
      while (!taken.insert(name).second)
        absl::StrAppend(&name, "_", names.size());
      names.push_back(std::move(name));
    }
    return names;
  }

  absl::Status ReadPortNames(const schema::Model& model) {
    const schema::SignatureDef* own = nullptr;
    for (const schema::SignatureDef* one : OrEmpty(model.signature_defs())) {
      if (own == nullptr && one->subgraph_index() == 0) own = one;
    }
    const SubgraphDef& graph = file_.subgraphs[0];
    ASSIGN_OR_RETURN(file_.input_names,
                     PortNames(graph.inputs, OrEmpty(own).inputs(), "input"));
    ASSIGN_OR_RETURN(
        file_.output_names,
        PortNames(graph.outputs, OrEmpty(own).outputs(), "output"));
    return absl::OkStatus();
  }

  absl::Status ReadParts(const schema::Model& model) {
    if (model.version() != kSchemaVersion) {
      return Unsupported("schema version ", model.version(),
                         " is not supported; expected ", kSchemaVersion);
    }
    for (const schema::Buffer* one : OrEmpty(model.buffers())) {
      ASSIGN_OR_RETURN(buffers_.emplace_back(),
                       DataOf(one->data(), one->offset(), one->size()));
    }
    for (const schema::OperatorCode* one : OrEmpty(model.operator_codes()))
      file_.operator_names.push_back(OperatorName(*one));
    for (const schema::SubGraph* one : OrEmpty(model.subgraphs())) {
      ASSIGN_OR_RETURN(file_.subgraphs.emplace_back(), ReadSubgraph(*one));
    }
    if (file_.subgraphs.empty() || file_.subgraphs[0].outputs.empty())
      return Invalid("the graph has no outputs");
    for (const schema::Metadata* one : OrEmpty(model.metadata())) {
      if (BytesOf(one->name()) == "TFLITE_METADATA" &&
          one->buffer() < buffers_.size())
        file_.metadata = buffers_[one->buffer()];
    }
    return ReadPortNames(model);
  }

  const absl::string_view bytes_;
  int64_t copies_left_;
  std::vector<absl::string_view> buffers_;
  FileDef file_;
};

}  // namespace

absl::StatusOr<FileDef> ReadFileDef(const std::string& bytes) {
  if (absl::ClippedSubstr(bytes, 4, 4) != "TFL3")
    return Invalid("not a TFLite model: it lacks the identifier TFL3");
  ASSIGN_OR_RETURN(const schema::Model* model,
                   VerifiedRoot<schema::Model>(bytes));
  return FileReader(bytes).Read(*model);
}

}  // namespace inferry::tflite_import
