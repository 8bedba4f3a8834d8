#include "engine/import/onnx/definition.h"

#include <google/protobuf/unknown_field_set.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "engine/base/status.h"
#include "engine/import/onnx/node_order.h"
#include "engine/import/onnx/small_integers.h"
#include "engine/import/onnx/tensor_files.h"

namespace inferry::onnx_import {
namespace {

// FunctionProto.attribute_proto, which is newer than ONNX 1.12's schema.
constexpr int kFunctionDefaultsField = 11;

struct TypeCode {
  const char* name;
  std::optional<DType> dtype;
};

// By TensorProto.DataType.
constexpr auto kTypeCodes = std::to_array<TypeCode>({{"UNDEFINED"},
                                                     {"FLOAT", DType::kF32},
                                                     {"UINT8", DType::kU8},
                                                     {"INT8", DType::kI8},
                                                     {"UINT16", DType::kU16},
                                                     {"INT16", DType::kI16},
                                                     {"INT32", DType::kI32},
                                                     {"INT64", DType::kI64},
                                                     {"STRING"},
                                                     {"BOOL", DType::kBool},
                                                     {"FLOAT16", DType::kF16},
                                                     {"DOUBLE", DType::kF64},
                                                     {"UINT32", DType::kU32},
                                                     {"UINT64", DType::kU64},
                                                     {"COMPLEX64"},
                                                     {"COMPLEX128"},
                                                     {"BFLOAT16", DType::kBF16},
                                                     {"FLOAT8E4M3FN"},
                                                     {"FLOAT8E4M3FNUZ"},
                                                     {"FLOAT8E5M2"},
                                                     {"FLOAT8E5M2FNUZ"},
                                                     {"UINT4"},
                                                     {"INT4"},
                                                     {"FLOAT4E2M1"},
                                                     {"FLOAT8E8M0"},
                                                     {"UINT2"},
                                                     {"INT2"},
                                                     {"FLOAT6E2M3"},
                                                     {"FLOAT6E3M2"}});

bool IsStandard(const std::string& domain) {
  return domain.empty() || domain == "ai.onnx";
}

std::string Qualified(const std::string& domain, const std::string& name) {
  return IsStandard(domain) ? name : domain + "." + name;
}

template <typename Proto>
int64_t StandardOpset(const Proto& proto, int64_t otherwise) {
  for (const onnx::OperatorSetIdProto& opset : proto.opset_import()) {
    if (IsStandard(opset.domain())) return opset.version();
  }
  return otherwise;
}

// Narrow types are listed as the low bytes of wider numbers.
template <typename Numbers>
absl::StatusOr<Tensor> FromNumbers(DType dtype, const Shape& shape,
                                   const Numbers& numbers) {
  const size_t size = SizeOf(dtype);
  std::string bytes(numbers.size() * size, '\0');
  for (int i = 0; i < numbers.size(); ++i)
    std::memcpy(&bytes[i * size], &numbers[i], size);
  return Tensor::FromBytes(dtype, shape, bytes);
}

// Empties `source`, so that the weights are never in memory twice.
absl::StatusOr<Tensor> TakeTensor(onnx::TensorProto& source,
                                  TensorFiles& files) {
  ASSIGN_OR_RETURN(const DType dtype, ElementType(source.data_type()));
  const Shape shape(source.dims().begin(), source.dims().end());
  if (auto stored = files.Read(source, dtype, shape)) return *std::move(stored);
  onnx::TensorProto proto;
  proto.Swap(&source);
  if (proto.has_raw_data())
    return Tensor::FromBytes(dtype, shape, proto.raw_data());
  switch (dtype) {
    case DType::kF32:
      return FromNumbers(dtype, shape, proto.float_data());
    case DType::kF64:
      return FromNumbers(dtype, shape, proto.double_data());
    case DType::kI64:
      return FromNumbers(dtype, shape, proto.int64_data());
    case DType::kU32:
    case DType::kU64:
      return FromNumbers(dtype, shape, proto.uint64_data());
    default:
      return FromNumbers(dtype, shape, proto.int32_data());
  }
}

// The same for the constant `name` of `graph`, which may hold small integers.
absl::StatusOr<Tensor> TakeConstant(onnx::TensorProto& proto,
                                    const std::string& name, TensorFiles& files,
                                    GraphDef& graph) {
  const std::optional<SmallInteger> type = SmallIntegerOf(proto.data_type());
  if (!type) return TakeTensor(proto, files);
  graph.small_integers[name] = proto.data_type();
  const Shape shape(proto.dims().begin(), proto.dims().end());
  ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shape));
  // In each of its forms, the data is that of a vector of packed bytes.
  proto.set_data_type(onnx::TensorProto::UINT8);
  proto.clear_dims();
  proto.add_dims(type->PackedBytes(count));
  ASSIGN_OR_RETURN(const Tensor packed, TakeTensor(proto, files));
  return UnpackElements(*type, shape, packed);
}

Attribute ToAttribute(absl::StatusOr<Tensor> tensor) {
  if (!tensor.ok()) return tensor.status();
  return *std::move(tensor);
}

absl::Status ReadInputType(const onnx::TypeProto& type, InputDef& input) {
  if (!type.has_tensor_type())
    return Unsupported("only tensors are supported as inputs");
  ASSIGN_OR_RETURN(input.dtype, ElementType(type.tensor_type().elem_type()));
  if (!type.tensor_type().has_shape()) {
    return Unsupported(
        "an input of unknown rank is not supported; export it with a shape, "
        "whose dimensions may be dynamic");
  }
  for (const auto& dim : type.tensor_type().shape().dim()) {
    InputDef::Size& size = input.sizes.emplace_back();
    size.name = dim.dim_param();
    if (dim.has_dim_value() && dim.dim_value() >= 0)
      size.fixed = dim.dim_value();
  }
  return absl::OkStatus();
}

absl::StatusOr<GraphDef> TakeGraph(onnx::GraphProto& proto, TensorFiles& files);

// Protobuf's own limit on nesting bounds the recursion through subgraphs.
Attribute TakeAttribute(onnx::AttributeProto& proto, TensorFiles& files) {
  if (!proto.ref_attr_name().empty())
    return AttributeReference{proto.ref_attr_name()};
  switch (proto.type()) {
    case onnx::AttributeProto::INT:
      return proto.i();
    case onnx::AttributeProto::FLOAT:
      return proto.f();
    case onnx::AttributeProto::STRING:
      return proto.s();
    case onnx::AttributeProto::INTS:
      return Shape(proto.ints().begin(), proto.ints().end());
    case onnx::AttributeProto::FLOATS:
      return std::vector<float>(proto.floats().begin(), proto.floats().end());
    case onnx::AttributeProto::STRINGS:
      return std::vector<std::string>(proto.strings().begin(),
                                      proto.strings().end());
    case onnx::AttributeProto::TENSOR:
      return ToAttribute(TakeTensor(*proto.mutable_t(), files));
    case onnx::AttributeProto::GRAPH: {
      absl::StatusOr<GraphDef> graph = TakeGraph(*proto.mutable_g(), files);
      if (!graph.ok()) return graph.status();
      return std::make_shared<const GraphDef>(*std::move(graph));
    }
    default:
      return Unsupported("its type, ",
                         onnx::AttributeProto::AttributeType_Name(proto.type()),
                         ", is not supported");
  }
}

absl::Status TakeNodes(
    google::protobuf::RepeatedPtrField<onnx::NodeProto>& protos,
    TensorFiles& files, GraphDef& graph) {
  for (onnx::NodeProto& proto : protos) {
    NodeDef& node = graph.nodes.emplace_back();
    node.type = Qualified(proto.domain(), proto.op_type());
    node.inputs.assign(proto.input().begin(), proto.input().end());
    node.outputs.assign(proto.output().begin(), proto.output().end());
    node.name = proto.name().empty() && !node.outputs.empty() ? node.outputs[0]
                                                              : proto.name();
    for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
      Attribute value =
          node.type == "Constant" && attribute.has_t() && !node.outputs.empty()
              ? ToAttribute(TakeConstant(*attribute.mutable_t(),
                                         node.outputs[0], files, graph))
              : TakeAttribute(attribute, files);
      if (!node.attributes.emplace(attribute.name(), std::move(value)).second) {
        return Invalid(node.Label(), " has attribute \"", attribute.name(),
                       "\" twice");
      }
    }
  }
  return OrderNodes(graph);
}

absl::StatusOr<GraphDef> TakeGraph(onnx::GraphProto& proto,
                                   TensorFiles& files) {
  GraphDef graph;
  for (onnx::TensorProto& tensor : *proto.mutable_initializer()) {
    const std::string name = tensor.name();
    if (tensor.data_type() == onnx::TensorProto::STRING) {
      graph.texts[name].assign(tensor.string_data().begin(),
                               tensor.string_data().end());
    }
    graph.initializers.insert_or_assign(
        name, TakeConstant(tensor, name, files, graph));
  }
  for (const onnx::SparseTensorProto& sparse : proto.sparse_initializer()) {
    graph.initializers.emplace(sparse.values().name(),
                               Unsupported("sparse tensors are not supported"));
  }
  for (const onnx::ValueInfoProto& info : proto.input()) {
    auto& inputs = graph.initializers.contains(info.name())
                       ? graph.inputs_with_defaults
                       : graph.inputs;
    InputDef& input = inputs.emplace_back(InputDef{info.name()});
    input.status = ReadInputType(info.type(), input);
  }
  for (const onnx::ValueInfoProto& info : proto.output())
    graph.outputs.push_back(info.name());
  RETURN_IF_ERROR(TakeNodes(*proto.mutable_node(), files, graph));
  return graph;
}

absl::StatusOr<FunctionDef> TakeFunction(onnx::FunctionProto& proto,
                                         TensorFiles& files, int64_t opset) {
  FunctionDef function = {.opset = StandardOpset(proto, opset)};
  for (const std::string& name : proto.input())
    function.body.inputs.push_back({name});
  function.body.outputs.assign(proto.output().begin(), proto.output().end());
  RETURN_IF_ERROR(TakeNodes(*proto.mutable_node(), files, function.body));
  RETURN_IF_ERROR(WidenSmallIntegers(function.body));
  google::protobuf::UnknownFieldSet fields;
  if (!fields.ParseFromString(proto.SerializeAsString()))
    return Invalid("it is damaged");
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() != kFunctionDefaultsField) continue;
    onnx::AttributeProto attribute;
    if (field.type() != google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED ||
        !attribute.ParseFromString(field.length_delimited())) {
      return Invalid("its default attributes are damaged");
    }
    function.defaults.emplace(attribute.name(),
                              TakeAttribute(attribute, files));
  }
  return function;
}

}  // namespace

absl::StatusOr<DType> ElementType(int64_t code) {
  if (code < 0 || code >= std::ssize(kTypeCodes))
    return Unsupported("element type ", code, " is not supported");
  const TypeCode& type = kTypeCodes[code];
  if (!type.dtype)
    return Unsupported("element type ", type.name, " is not supported");
  return *type.dtype;
}

absl::StatusOr<ModelDef> ReadModelDef(const std::string& path) {
  onnx::ModelProto proto;
  TensorFiles files;
  RETURN_IF_ERROR(files.Parse(path, proto));
  ModelDef model = {.opset = StandardOpset(proto, 0)};
  ASSIGN_OR_RETURN(model.graph, TakeGraph(*proto.mutable_graph(), files));
  RETURN_IF_ERROR(WidenSmallIntegers(model.graph));
  for (const onnx::OperatorSetIdProto& opset : proto.opset_import()) {
    if (!IsStandard(opset.domain()))
      model.domain_opsets[opset.domain()] = opset.version();
  }
  for (onnx::FunctionProto& source : *proto.mutable_functions()) {
    const std::string type = Qualified(source.domain(), source.name());
    const std::string label = absl::StrCat("function \"", type, "\"");
    if (model.functions.contains(type))
      return Unsupported(label, ": overloads are not supported");
    ASSIGN_OR_RETURN(model.functions[type],
                     Annotate(TakeFunction(source, files, model.opset), label));
  }
  for (const onnx::StringStringEntryProto& entry : proto.metadata_props())
    model.metadata[entry.key()] = entry.value();
  return model;
}

}  // namespace inferry::onnx_import
