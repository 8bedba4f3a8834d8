// A .tflite file as plain structures, in which every index is in range.
// They point into the file's bytes, which have been verified. Plain values.

#ifndef ENGINE_IMPORT_TFLITE_DEFINITION_H_
#define ENGINE_IMPORT_TFLITE_DEFINITION_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/dtype.h"
#include "engine/tensor/shape.h"

namespace inferry::tflite_import {

// From schema.fbs, whose generated header is slow to compile.
namespace schema {
enum class ActivationFunctionType : int8_t;
struct BlockwiseQuantization;
struct Operator;
struct SparsityParameters;
}  // namespace schema

// In place of an operand that is left out.
inline constexpr int kNoTensor = -1;

struct TensorDef {
  bool is_quantized() const { return !scales.empty() || blocks != nullptr; }
  // Whether a level of the one stands for the same number in the other.
  bool HasLevelsOf(const TensorDef& other) const {
    return dtype == other.dtype && scales == other.scales &&
           zeros == other.zeros && blocks == nullptr && scales.size() < 2;
  }

  std::string name;
  // Not OK if Inferry cannot hold its elements.
  absl::Status support;
  DType dtype = DType::kF32;  // Of each part, if it is complex.
  bool is_complex = false;
  int packed_bits = 0;  // Set where several elements share a byte.
  Shape shape;
  Shape signature;  // The shape with -1 for open sizes, or empty.
  bool is_variable = false;

  absl::string_view data;  // Empty unless it is a constant.
  const schema::SparsityParameters* sparsity = nullptr;

  // One of each, or one for each index of `quantized_axis`; none for floats.
  std::vector<float> scales;
  std::vector<int32_t> zeros;
  int64_t quantized_axis = 0;
  // Set where blocks of weights have scales of their own.
  const schema::BlockwiseQuantization* blocks = nullptr;
};

struct OperatorDef {
  int code = 0;  // Its place among the file's operator names.
  std::vector<int> inputs;
  std::vector<int> outputs;
  const schema::Operator* table = nullptr;  // Has its built-in options.
  absl::string_view custom_options;
};

struct SubgraphDef {
  std::vector<TensorDef> tensors;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<OperatorDef> operators;
};

struct FileDef {
  // "CONV_2D", or a custom operator's own name.
  std::vector<std::string> operator_names;
  std::vector<SubgraphDef> subgraphs;  // The first is the model.
  // What callers call its inputs and outputs, without repeats: the names in its
  // signature, or else those of the tensors.
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  absl::string_view metadata;  // A FlatBuffer of its own, or empty.
};

absl::StatusOr<FileDef> ReadFileDef(const std::string& bytes);

}  // namespace inferry::tflite_import

#endif  // ENGINE_IMPORT_TFLITE_DEFINITION_H_
