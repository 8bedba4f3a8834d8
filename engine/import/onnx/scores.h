// What the models of ai.onnx.ml share: their input, their lists of numbers, and
// the way from raw scores to outputs. Errors stick to the builder.

#ifndef ENGINE_IMPORT_ONNX_SCORES_H_
#define ENGINE_IMPORT_ONNX_SCORES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "engine/graph/builder.h"
#include "engine/import/onnx/node_view.h"

namespace inferry::onnx_import {

// Input `index` as [samples, features]. A vector is one sample.
Value Samples(Builder& b, NodeView& n, int index = 0);

// The attribute `name`, or the tensor `name`_as_tensor. Empty with neither.
std::vector<double> Numbers(NodeView& n, const std::string& name);
Value Vector(Builder& b, DType dtype, const std::vector<double>& numbers);
// Fails unless the attribute `name`, of `size` entries, has `expected`.
bool CheckLength(Builder& b, const std::string& name, size_t size,
                 int64_t expected);

// In the order of TreeEnsemble's numbers.
enum class Transform : uint8_t {
  kNone,
  kSoftmax,
  kLogistic,
  kSoftmaxOfNonzero,
  kProbit,
};

// What the text of "post_transform" says.
Transform StatedTransform(NodeView& n);
// Of scores [samples, columns].
Value Transformed(Builder& b, Value scores, Transform transform);

// The scores of two classes from the second's, [samples, 1]. Untransformed, the
// first's is `total` less that.
Value BothClasses(Builder& b, Value second, Transform transform, double total);

// The whole numbers in the attribute `name`, of which there must be some.
Shape ClassLabels(Builder& b, NodeView& n, const char* name);
// For each sample, the label of the first of the highest scores.
Value TopLabel(Builder& b, const Shape& labels, Value scores);
// The second of two labels where `score`[samples, 1] is above `threshold`.
Value LabelAbove(Builder& b, const Shape& labels, Value score,
                 double threshold);

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_SCORES_H_
