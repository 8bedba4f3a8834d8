// The linear models and support vector machines of ai.onnx.ml.

#include <algorithm>
#include <array>
#include <numeric>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/onnx/operators.h"
#include "engine/import/onnx/scores.h"

namespace inferry::onnx_import {
namespace {

// A product with the kernels of all support vectors gives every pair's margin.
// Its weights grow with the square of the classes.
constexpr int64_t kMaxPairWeights = int64_t{1} << 26;

Value FloatSamples(Builder& b, NodeView& n) {
  return b.Cast(Samples(b, n), DType::kF32);
}

// The attribute `name` as f32[rows, features].
Value Rows(Builder& b, NodeView& n, const char* name, int64_t rows) {
  const std::vector<double> numbers = Numbers(n, name);
  const int64_t size = std::ssize(numbers);
  if (rows < 1 || size < rows || size % rows != 0) {
    return b.Fail(Invalid("the ", size, " entries of attribute \"", name,
                          "\" do not make ", rows, " rows"));
  }
  const Dim features = b.dim(n.Input(0), -1);
  if (features.is_constant() && features != size / rows) {
    return b.Fail(Invalid("attribute \"", name, "\" is for ", size / rows,
                          " features, but the input has ", features.value()));
  }
  return b.Reshape(Vector(b, DType::kF32, numbers), {rows, size / rows});
}

// The attribute `name` as f32[count].
Value List(Builder& b, NodeView& n, const char* name, int64_t count) {
  const std::vector<double> numbers = Numbers(n, name);
  CheckLength(b, name, numbers.size(), count);
  return Vector(b, DType::kF32, numbers);
}

Value LinearScores(Builder& b, NodeView& n, int64_t count) {
  const bool is_centred = Numbers(n, "intercepts").empty();
  return Dense(b, FloatSamples(b, n), Rows(b, n, "coefficients", count),
               is_centred ? Value{} : List(b, n, "intercepts", count));
}

Value LinearRegressor(Builder& b, NodeView& n) {
  return Transformed(b, LinearScores(b, n, n.Int("targets", 1)),
                     StatedTransform(n));
}

Value LinearClassifier(Builder& b, NodeView& n) {
  n.Ignore({"multi_class"});  // Says how it was trained.
  const Shape labels = ClassLabels(b, n, "classlabels_ints");
  const Transform transform = StatedTransform(n);
  if (labels.size() == 2 &&
      (Numbers(n, "intercepts").size() == 1 ||
       b.dim(n.Input(0), -1) == std::ssize(Numbers(n, "coefficients")))) {
    const Value score = LinearScores(b, n, 1);
    n.SetOutput(1, BothClasses(b, score, transform, 1));
    return LabelAbove(b, labels, score, 0);
  }
  const Value scores = LinearScores(b, n, std::ssize(labels));
  n.SetOutput(1, Transformed(b, scores, transform));
  return TopLabel(b, labels, scores);
}

// exp(-gamma * |x - v|^2) for each of the `vectors`. One product gives all the
// distances, but cancels the digits that near points share. So the origin moves
// to the vectors' mean, and f64 is used where they still lie far from it.
Value RadialKernels(Builder& b, Value x, Value vectors, double gamma) {
  constexpr double kMaxF32Exponent = 32;
  const auto squares = [&](Value points) {
    return Reduce(b, ReduceKind::kSum, b.Mul(points, points), {1});
  };
  const Value mean = Reduce(b, ReduceKind::kMean, vectors, {0});
  const std::optional<double> furthest = SingleConstant(
      b, Reduce(b, ReduceKind::kMax, squares(b.Sub(vectors, mean)), {0}));
  const DType dtype = furthest && gamma * *furthest <= kMaxF32Exponent
                          ? DType::kF32
                          : DType::kF64;
  x = b.Sub(b.Cast(x, dtype), b.Cast(mean, dtype));
  vectors = b.Sub(b.Cast(vectors, dtype), b.Cast(mean, dtype));
  const Value distances = b.Add(
      Dense(b, x, Scaled(b, vectors, -2), FlattenFrom(b, squares(vectors), 0)),
      squares(x));
  return b.Apply(UnaryKind::kExp,
                 Scaled(b, b.Cast(distances, DType::kF32), -gamma));
}

// The kernel of each sample with each of `count` support vectors.
Value Kernels(Builder& b, NodeView& n, int64_t count) {
  enum Kind : uint8_t { kLinear, kPolynomial, kRadial, kSigmoid };
  const auto kind = n.Choice<Kind>("kernel_type", {{"LINEAR", kLinear},
                                                   {"POLY", kPolynomial},
                                                   {"RBF", kRadial},
                                                   {"SIGMOID", kSigmoid}});
  std::vector<double> parameters = Numbers(n, "kernel_params");
  if (parameters.empty()) parameters.resize(3);
  if (!CheckLength(b, "kernel_params", parameters.size(), 3)) return {};
  const double gamma = parameters[0];
  const Value x = FloatSamples(b, n);
  const Value vectors = Rows(b, n, "support_vectors", count);
  if (kind == kRadial) return RadialKernels(b, x, vectors, gamma);
  const Value products = Dense(b, x, vectors);
  if (kind == kLinear) return products;
  const Value base = Shifted(b, Scaled(b, products, gamma), parameters[1]);
  return kind == kSigmoid ? b.Apply(UnaryKind::kTanh, base)
                          : b.Apply(BinaryKind::kPow, base,
                                    b.ScalarLike(base, parameters[2]));
}

// With no support vectors, the coefficients are those of the features.
Value PrimalScores(Builder& b, NodeView& n, int64_t count) {
  n.Ignore({"kernel_type", "kernel_params", "support_vectors"});
  return b.Add(Dense(b, FloatSamples(b, n), Rows(b, n, "coefficients", count)),
               List(b, n, "rho", 1));
}

Value SvmRegressor(Builder& b, NodeView& n) {
  const int64_t count = n.Int("n_supports", 0);
  Value y = count == 0 ? PrimalScores(b, n, 1)
                       : Dense(b, Kernels(b, n, count),
                               b.WithRank(List(b, n, "coefficients", count), 2),
                               List(b, n, "rho", 1));
  if (n.Flag("one_class")) {
    y = b.Select(Less(b, b.ScalarLike(y, 0), y), b.ScalarLike(y, 1),
                 b.ScalarLike(y, -1));
  }
  return Transformed(b, y, StatedTransform(n));
}

// [samples, pairs]: for each pair of classes i < j, positive where i wins. The
// vectors of a class have a row of coefficients for each of the others.
Value PairMargins(Builder& b, NodeView& n, const Shape& vectors_per_class) {
  const int64_t classes = std::ssize(vectors_per_class);
  if (classes < 2 ||
      std::ranges::any_of(
          vectors_per_class,
          [](int64_t count) { return count < 0 || count > kMaxPairWeights; })) {
    return b.Fail(Invalid("attribute \"vectors_per_class\" must hold two or ",
                          "more counts, not ", ToString(vectors_per_class)));
  }
  Shape starts(classes + 1);
  std::partial_sum(vectors_per_class.begin(), vectors_per_class.end(),
                   starts.begin() + 1);
  const int64_t count = starts.back();
  const int64_t pairs = classes * (classes - 1) / 2;
  if (std::max(count, classes) > kMaxPairWeights / pairs) {
    return b.Fail(Unsupported(pairs, " pairs of classes times ", count,
                              " support vectors are past the limit of ",
                              kMaxPairWeights));
  }
  const std::vector<double> coefficients = Numbers(n, "coefficients");
  if (!CheckLength(b, "coefficients", coefficients.size(),
                   (classes - 1) * count)) {
    return {};
  }
  std::vector<double> weights(pairs * count);
  double* pair = weights.data();
  const auto take = [&](int64_t own, int64_t row) {
    std::copy_n(coefficients.data() + row * count + starts[own],
                vectors_per_class[own], pair + starts[own]);
  };
  for (int64_t i = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j, pair += count) {
      take(i, j - 1);
      take(j, i);
    }
  }
  return Dense(b, Kernels(b, n, count),
               b.Reshape(Vector(b, DType::kF32, weights), {pairs, count}),
               List(b, n, "rho", pairs));
}

// [samples, classes]: how many of its pairs each class wins.
Value Wins(Builder& b, Value margins, int64_t classes) {
  const int64_t pairs = classes * (classes - 1) / 2;
  // Class j starts with its j pairs as the second, and loses them one by one.
  std::vector<double> as_second(classes);
  std::iota(as_second.begin(), as_second.end(), 0);
  std::vector<double> changes(classes * pairs);
  for (int64_t i = 0, pair = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j, ++pair) {
      changes[i * pairs + pair] = 1;
      changes[j * pairs + pair] = -1;
    }
  }
  return Dense(b,
               b.Cast(Less(b, b.ScalarLike(margins, 0), margins), DType::kF32),
               b.Reshape(Vector(b, DType::kF32, changes), {classes, pairs}),
               Vector(b, DType::kF32, as_second));
}

// Platt's sigmoid for each pair, kept off 0 and 1 as libsvm keeps it.
Value Probabilities(Builder& b, NodeView& n, Value margins, int64_t classes) {
  constexpr double kLeast = 1e-7;
  const int64_t pairs = classes * (classes - 1) / 2;
  const Value against = b.Add(b.Mul(margins, List(b, n, "prob_a", pairs)),
                              List(b, n, "prob_b", pairs));
  const Value wins =
      b.Apply(UnaryKind::kSigmoid, b.Apply(UnaryKind::kNeg, against));
  return b.Emit(op::CouplePairs{classes},
                {b.Apply(UnaryKind::kClamp, wins, kLeast, 1 - kLeast)});
}

// The label goes by the pairs' votes, as in libsvm, even where another class is
// more probable.
Value SvmClassifier(Builder& b, NodeView& n) {
  const Shape labels = ClassLabels(b, n, "classlabels_ints");
  const int64_t classes = std::ssize(labels);
  const Transform transform = StatedTransform(n);
  const Shape counts = n.Ints("vectors_per_class");
  if (std::ranges::count(counts, 0) == std::ssize(counts)) {
    const Value scores = PrimalScores(b, n, classes);
    n.SetOutput(1, Transformed(b, scores, transform));
    return TopLabel(b, labels, scores);
  }
  CheckLength(b, "vectors_per_class", counts.size(), classes);
  const Value margins = PairMargins(b, n, counts);
  if (!n.ok()) return {};
  if (Numbers(n, "prob_a").size() + Numbers(n, "prob_b").size() > 0) {
    n.SetOutput(
        1, Transformed(b, Probabilities(b, n, margins, classes), transform));
  } else {
    n.SetOutput(1, classes == 2 ? BothClasses(b, margins, transform, 0)
                                : Transformed(b, margins, transform));
  }
  return TopLabel(b, labels, Wins(b, margins, classes));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ai.onnx.ml.LinearClassifier", LinearClassifier},
    {"ai.onnx.ml.LinearRegressor", LinearRegressor},
    {"ai.onnx.ml.SVMClassifier", SvmClassifier},
    {"ai.onnx.ml.SVMRegressor", SvmRegressor},
});

}  // namespace

Operators LinearModelOperators() { return kOperators; }

}  // namespace inferry::onnx_import
