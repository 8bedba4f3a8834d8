// An input is an ONNX file.

#include <onnx/onnx_pb.h>

#include <cstdlib>
#include <cstring>
#include <sstream>

#include "engine/import/onnx/message_file.h"
#include "tests/fuzz/support/exercise.h"
#include "tests/fuzz/support/folder.h"
#include "tests/fuzz/support/libfuzzer.h"
#include "tests/fuzz/support/mutation.h"

namespace inferry::fuzz {
namespace {

// `list` is not empty.
template <typename List>
auto& AnyOf(List* list, Random& random) {
  return *list->Mutable(static_cast<int>(random() % list->size()));
}

template <typename List>
void ChangeNumbers(List* list, Random& random,
                   typename List::value_type number) {
  if (list->empty() || random() % 8 == 0) return list->Add(number);
  if (random() % 8 == 0) return list->RemoveLast();
  AnyOf(list, random) = number;
}

template <typename T>
void Overwrite(std::string& raw, Random& random, T number) {
  if (raw.size() < sizeof(T)) return;
  std::memcpy(&raw[random() % (raw.size() / sizeof(T)) * sizeof(T)], &number,
              sizeof(T));
}

void Change(onnx::TensorProto& tensor, Random& random) {
  std::string& raw = *tensor.mutable_raw_data();
  if (tensor.dims_size() > 0 && random() % 8 == 0) {
    AnyOf(tensor.mutable_dims(), random) = 0;
    raw.clear();
  } else if (random() % 8 == 0) {
    tensor.add_dims(1);
  } else if (tensor.data_type() == onnx::TensorProto::FLOAT) {
    Overwrite(raw, random, static_cast<float>(AwkwardReal(random)));
  } else if (tensor.data_type() == onnx::TensorProto::INT64) {
    Overwrite(raw, random, AwkwardInteger(random));
  } else {
    Overwrite(raw, random, static_cast<int32_t>(AwkwardInteger(random)));
  }
}

void Change(onnx::TypeProto::Tensor& type, Random& random) {
  auto* dims = type.mutable_shape()->mutable_dim();
  if (random() % 8 == 0)
    return type.set_elem_type(static_cast<int>(random() % 17));
  if (dims->empty() || random() % 8 == 0) return dims->Add()->set_dim_value(1);
  if (random() % 8 == 0) return dims->RemoveLast();
  if (random() % 3 == 0) return AnyOf(dims, random).set_dim_param("n");
  AnyOf(dims, random).set_dim_value(AwkwardInteger(random));
}

void Change(onnx::GraphProto& graph, Random& random);

void Change(onnx::AttributeProto& attribute, Random& random) {
  const auto real = static_cast<float>(AwkwardReal(random));
  if (attribute.has_g()) return Change(*attribute.mutable_g(), random);
  if (attribute.has_t()) return Change(*attribute.mutable_t(), random);
  if (attribute.has_f()) return attribute.set_f(real);
  if (attribute.has_i()) return attribute.set_i(AwkwardInteger(random));
  if (attribute.floats_size() > 0)
    return ChangeNumbers(attribute.mutable_floats(), random, real);
  ChangeNumbers(attribute.mutable_ints(), random, AwkwardInteger(random));
}

void Change(onnx::GraphProto& graph, Random& random) {
  if (graph.node_size() == 0) return;
  onnx::NodeProto& node = AnyOf(graph.mutable_node(), random);
  const auto choice = random() % 8;
  if (choice < 3 && node.attribute_size() > 0)
    return Change(AnyOf(node.mutable_attribute(), random), random);
  if (choice < 5 && graph.initializer_size() > 0)
    return Change(AnyOf(graph.mutable_initializer(), random), random);
  if (choice < 7 && graph.input_size() > 0)
    return Change(*AnyOf(graph.mutable_input(), random)
                       .mutable_type()
                       ->mutable_tensor_type(),
                  random);
  onnx::NodeProto& other = AnyOf(graph.mutable_node(), random);
  if (node.input_size() == 0 || other.input_size() == 0) return;
  const std::string name =
      random() % 4 == 0 ? "" : AnyOf(other.mutable_input(), random);
  AnyOf(node.mutable_input(), random) = name;
}

bool ChangeModel(std::string& bytes, Random& random) {
  onnx::ModelProto model;
  if (!model.ParseFromString(bytes)) return false;
  if (model.opset_import_size() > 0 && random() % 16 == 0) {
    AnyOf(model.mutable_opset_import(), random)
        .set_version(static_cast<int64_t>(7 + random() % 21));
  } else {
    Change(*model.mutable_graph(), random);
  }
  return model.SerializeToString(&bytes);
}

// A large file is read through a window. A small one gives a small file the
// same path, and the result must be Protobuf's.
void CheckWindowedReading(const std::string& bytes) {
  std::istringstream file(bytes);
  onnx::ModelProto windowed;
  if (!onnx_import::MergeFromFile(file, bytes.size(), windowed,
                                  20 + bytes.size() % 64)) {
    // It refuses groups and overlong numbers, which no writer of ONNX makes.
    onnx::ModelProto whole;
    if (!whole.ParseFromString(bytes)) return;
    whole.DiscardUnknownFields();
    if (whole.SerializeAsString() == bytes) std::abort();
  } else if (onnx::ModelProto whole;
             whole.ParseFromString(bytes) &&
             whole.SerializeAsString() != windowed.SerializeAsString()) {
    std::abort();
  }
}

}  // namespace
}  // namespace inferry::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  inferry::fuzz::CheckWindowedReading({data, data + size});
  const inferry::fuzz::Folder folder({{"model.onnx", {data, data + size}}});
  inferry::fuzz::ExerciseModel(folder.path() / "model.onnx");
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned int seed) {
  return inferry::fuzz::Mutate(data, size, max_size, seed,
                               inferry::fuzz::ChangeModel);
}
