// One operator of a file, as its lowering sees it. Errors stick to the builder.
// Not thread-safe.

#ifndef ENGINE_IMPORT_TFLITE_NODE_VIEW_H_
#define ENGINE_IMPORT_TFLITE_NODE_VIEW_H_

#include <cstdint>
#include <optional>
#include <string>

#include "engine/graph/builder.h"
#include "engine/import/tflite/custom_options.h"
#include "engine/import/tflite/scope.h"

namespace inferry::tflite_import {

class NodeView;

// Writes an operator as core operations and returns its first output.
using Lowering = Value (*)(Builder& b, NodeView& n);

// What an operator's lowering sees of quantized tensors.
enum class Handling : uint8_t {
  // The numbers that they stand for. Its results are quantized for it.
  kComputes,
  // Their levels. It is lowered once for each part of complex numbers.
  kCopies,
  // As kCopies where all are quantized alike, and else as kComputes.
  kJoins,
  // Their levels. It calls subgraphs or touches variables.
  kEffects,
};

class NodeView {
 public:
  NodeView(Frame& frame, const OperatorDef& node, Handling handling);

  // Calls `lower` and binds the outputs.
  void Run(Lowering lower);

  bool ok() const { return b_.status().ok(); }
  Scope& scope() { return frame_.scope(); }

  int input_count() const { return static_cast<int>(node_.inputs.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  bool HasInput(int i) const;
  // Of a tensor that is missing: a plain f32 scalar.
  const TensorDef& InputDef(int i) const;
  const TensorDef& OutputDef(int i = 0) const;

  Value Input(int i);
  Value OptionalInput(int i) { return HasInput(i) ? Input(i) : Value{}; }
  Values AllInputs();
  // Whatever the handling.
  Value Stored(int i);
  Binding Parts(int i);
  // i64 indices.
  Value Indices(int i) { return b_.Cast(Stored(i), DType::kI64); }
  // Sizes, which a run may decide; exactly `count` of them even after an error.
  Dims Sizes(int i, std::optional<size_t> count = {});
  // The same, for numbers that must be constant.
  Shape Constants(int i, std::optional<size_t> count = {});
  // A constant axis among `rank`, not negative.
  int Axis(int i, int rank);
  // The number 0, as Input(i) would hold it.
  Value ZeroLike(int i);

  // A recurrent layer's state, of these sizes. It starts as zeros.
  Value State(int i, const Dims& dims);
  void SetState(int i, Value numbers);

  void SetOutput(int i, Value value);
  void SetImaginaryOutput(Value value) { imaginary_output_ = value; }

  // options.h reads a built-in operator's options from it.
  const schema::Operator& table() const { return *node_.table; }
  absl::string_view custom_bytes() const { return node_.custom_options; }
  CustomOptions ReadOptions();

 private:
  bool SeesLevels(Handling handling) const;
  Values LowerPart(Lowering lower);

  Frame& frame_;
  Builder& b_;
  const OperatorDef& node_;
  const Handling handling_;
  const bool sees_levels_;
  bool sees_imaginary_ = false;
  Values outputs_;
  Value imaginary_output_;
};

}  // namespace inferry::tflite_import

#endif  // ENGINE_IMPORT_TFLITE_NODE_VIEW_H_
