#include "engine/import/onnx/scores.h"

#include <limits>
#include <numbers>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/tensor/convert.h"

namespace inferry::onnx_import {
namespace {

Value SoftmaxOfNonzero(Builder& b, Value x) {
  const Value counts =
      Less(b, b.ScalarLike(x, 1e-7), b.Apply(UnaryKind::kAbs, x));
  const Value nothing =
      b.ScalarLike(x, -std::numeric_limits<double>::infinity());
  return Softmax(b, b.Select(counts, x, nothing), 1);
}

// By Winitzki's formula for the inverse of erf, which both ONNX Runtime and
// ONNX's reference use. It cancels digits, so it is worked out in f64.
Value Probit(Builder& b, Value p) {
  constexpr double kA = 0.147;
  const Value x = Shifted(b, Scaled(b, b.Cast(p, DType::kF64), 2), -1);
  const Value log =
      b.Apply(UnaryKind::kLog, b.Sub(b.ScalarLike(x, 1), b.Mul(x, x)));
  const Value middle =
      Shifted(b, Scaled(b, log, 0.5), 2 / (std::numbers::pi * kA));
  const Value root = b.Apply(
      UnaryKind::kSqrt, b.Sub(b.Mul(middle, middle), Scaled(b, log, 1 / kA)));
  const Value size =
      b.Apply(UnaryKind::kSqrt, Scaled(b, b.Sub(root, middle), 2));
  return b.Cast(b.Mul(b.Apply(UnaryKind::kSign, x), size), b.dtype(p));
}

// `indices` are [samples, 1].
Value LabelsAt(Builder& b, const Shape& labels, Value indices) {
  const Value table =
      b.Constant(MakeTensor(DType::kI64, {std::ssize(labels)}, labels));
  return Gather(b, table, Squeeze(b, b.Cast(indices, DType::kI64), {1}), 0);
}

}  // namespace

Value Samples(Builder& b, NodeView& n, int index) {
  const Value x = n.Input(index);
  return CheckRank(b, x, 1, 2) ? b.WithRank(x, 2) : Value{};
}

std::vector<double> Numbers(NodeView& n, const std::string& name) {
  if (const std::string tensor = name + "_as_tensor"; n.Has(tensor.c_str()))
    return ToVector<double>(n.TensorValue(tensor.c_str()));
  if (!n.Has(name.c_str())) return {};
  const std::vector<float> floats = n.Floats(name.c_str());
  return {floats.begin(), floats.end()};
}

Value Vector(Builder& b, DType dtype, const std::vector<double>& numbers) {
  return b.Constant(MakeTensor(dtype, {std::ssize(numbers)}, numbers));
}

bool CheckLength(Builder& b, const std::string& name, size_t size,
                 int64_t expected) {
  if (static_cast<int64_t>(size) != expected) {
    b.Fail(Invalid("attribute \"", name, "\" has ", size, " entries; expected ",
                   expected));
  }
  return b.status().ok();
}

Transform StatedTransform(NodeView& n) {
  return n.Choice<Transform>("post_transform",
                             {{"NONE", Transform::kNone},
                              {"SOFTMAX", Transform::kSoftmax},
                              {"LOGISTIC", Transform::kLogistic},
                              {"SOFTMAX_ZERO", Transform::kSoftmaxOfNonzero},
                              {"PROBIT", Transform::kProbit}});
}

Value Transformed(Builder& b, Value scores, Transform transform) {
  switch (transform) {
    case Transform::kSoftmax:
      return Softmax(b, scores, 1);
    case Transform::kLogistic:
      return b.Apply(UnaryKind::kSigmoid, scores);
    case Transform::kSoftmaxOfNonzero:
      return SoftmaxOfNonzero(b, scores);
    case Transform::kProbit:
      return Probit(b, scores);
    default:
      return scores;
  }
}

Value BothClasses(Builder& b, Value second, Transform transform, double total) {
  if (transform != Transform::kNone && transform != Transform::kLogistic) {
    return b.Fail(
        Unsupported("with one score for two classes, post_transform must be "
                    "NONE or LOGISTIC; runtimes disagree on the others"));
  }
  const Value first = b.Sub(
      b.ScalarLike(second, transform == Transform::kNone ? total : 0), second);
  return Transformed(b, Concat(b, {first, second}, 1), transform);
}

Shape ClassLabels(Builder& b, NodeView& n, const char* name) {
  // class_names.h has numbered those of the main graph.
  if (n.Has("classlabels_strings")) {
    b.Fail(
        Unsupported("class labels that are strings are not supported inside a "
                    "subgraph or a function; train with whole numbers"));
  }
  Shape labels = n.Ints(name);
  if (labels.empty()) b.Fail(Invalid("attribute \"", name, "\" is missing"));
  return labels;
}

Value TopLabel(Builder& b, const Shape& labels, Value scores) {
  return LabelsAt(b, labels, IndexOfExtreme(b, scores, 1, true));
}

Value LabelAbove(Builder& b, const Shape& labels, Value score,
                 double threshold) {
  return LabelsAt(b, labels, Less(b, b.ScalarLike(score, threshold), score));
}

}  // namespace inferry::onnx_import
