// The operators of ai.onnx.ml that prepare features, and ZipMap.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <memory>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/formulas.h"
#include "engine/graph/idioms.h"
#include "engine/import/onnx/decision_trees.h"
#include "engine/import/onnx/operators.h"
#include "engine/import/onnx/scores.h"
#include "engine/tensor/convert.h"

namespace inferry::onnx_import {
namespace {

// `x` in the float type in which it is compared and scaled.
Value Floats(Builder& b, Value x) {
  return b.dtype(x) == DType::kF64 ? x : b.Cast(x, DType::kF32);
}

Value Integers(Builder& b, const Shape& numbers) {
  return b.Constant(MakeTensor(DType::kI64, {std::ssize(numbers)}, numbers));
}

// `list`, the attribute `name`, which must hold one value or one for each index
// of `axis`.
Value PerFeature(Builder& b, Value list, const char* name, Value x, int axis) {
  const Dim count = b.dim(list, 0);
  if (count == 1) return b.Reshape(list, {});
  if (const Dim size = b.dim(x, axis); size.is_constant() && size != count) {
    return b.Fail(Invalid("attribute \"", name, "\" has ", count.value(),
                          " entries; expected 1 or ", size.value()));
  }
  return AlongAxis(b, list, x, axis);
}

Value Scaler(Builder& b, NodeView& n) {
  Value x = Floats(b, n.Input(0));
  for (const auto& [name, kind] : {std::pair("offset", BinaryKind::kSub),
                                   std::pair("scale", BinaryKind::kMul)}) {
    const std::vector<double> numbers = Numbers(n, name);
    if (numbers.empty()) continue;
    x = b.Apply(kind, x,
                PerFeature(b, Vector(b, b.dtype(x), numbers), name, x,
                           b.rank(x) > 1 ? 1 : 0));
  }
  return b.Cast(x, DType::kF32);
}

Value Normalizer(Builder& b, NodeView& n) {
  const int order = n.Choice<int>("norm", {{"MAX", 0}, {"L1", 1}, {"L2", 2}});
  const Value x = Floats(b, n.Input(0));
  if (!CheckRank(b, x, 1, 2)) return {};
  const auto sum = [&](Value terms) {
    return Reduce(b, ReduceKind::kSum, terms, {-1});
  };
  Value norm = Reduce(b, ReduceKind::kMax, x, {-1});
  if (order == 1) norm = sum(b.Apply(UnaryKind::kAbs, x));
  if (order == 2) norm = b.Apply(UnaryKind::kSqrt, sum(b.Mul(x, x)));
  return b.Cast(b.Div(x, b.Select(Not(b, norm), b.ScalarLike(x, 1), norm)),
                DType::kF32);
}

Value Imputer(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const double real = n.Float("replaced_value_float", 0);
  const Value whole = Integers(b, {n.Int("replaced_value_int64", 0)});
  const bool is_real = IsFloat(b.dtype(x));
  const char* name = is_real ? "imputed_value_floats" : "imputed_value_int64s";
  if (!n.Has(name)) {
    return b.Fail(Invalid("an input of ", NameOf(b.dtype(x)),
                          " needs attribute \"", name, "\""));
  }
  const Value fills = is_real ? Vector(b, b.dtype(x), Numbers(n, name))
                              : b.Cast(Integers(b, n.Ints(name)), b.dtype(x));
  Value missing;
  if (is_real) {
    missing =
        std::isnan(real) ? IsNan(b, x) : Equal(b, x, b.ScalarLike(x, real));
  } else {
    missing = Equal(b, b.Cast(x, DType::kI64), whole);
  }
  return b.Select(missing, PerFeature(b, fills, name, x, -1), x);
}

Value Binarizer(Builder& b, NodeView& n) {
  const Value x = Floats(b, n.Input(0));
  return b.Cast(Less(b, b.ScalarLike(x, n.Float("threshold", 0)), x),
                b.dtype(n.Input(0)));
}

Value ArrayFeatureExtractor(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  return b.WithRank(Gather(b, x, FlattenFrom(b, n.Input(1), 0), -1), 2);
}

// Each input is cut, or filled with zeros, to its stated size.
Value FeatureVectorizer(Builder& b, NodeView& n) {
  const Shape sizes = n.Ints("inputdimensions");
  if (!CheckLength(b, "inputdimensions", sizes.size(), n.input_count()))
    return {};
  Values parts;
  for (int i = 0; i < n.input_count(); ++i) {
    const Value x =
        b.Cast(FlattenFrom(b, b.WithRank(n.Input(i), 2), 1), DType::kF32);
    parts.push_back(PadAxis(b, x, 1, 0, sizes[i] - b.dim(x, 1)));
  }
  return Concat(b, parts, 1);
}

Value OneHotEncoder(Builder& b, NodeView& n) {
  const Shape categories = n.Ints("cats_int64s");
  if (categories.empty()) {
    return b.Fail(Unsupported(
        "the categories must be whole numbers, in attribute \"cats_int64s\"; "
        "encode strings before the model"));
  }
  const Value x = Unsqueeze(b, n.Input(0), {-1});
  Value hot = Equal(b, b.Cast(x, DType::kI64), Integers(b, categories));
  // NaN is cast to 0, but is not that category.
  if (IsFloat(b.dtype(x))) hot = b.Mul(hot, Equal(b, x, x));
  const Value y = b.Cast(hot, DType::kF32);
  if (n.Flag("zeros", true)) return y;
  const Value known = Reduce(b, ReduceKind::kMax, y, {-1});
  return Checked(b, y, b.Cast(known, DType::kBool),
                 "a value is in none of the categories");
}

// The "keys" or the "values" of a LabelEncoder, as a vector.
Value Entries(Builder& b, NodeView& n, const std::string& side) {
  if (const std::string name = side + "_int64s"; n.Has(name.c_str()))
    return Integers(b, n.Ints(name.c_str()));
  if (const std::string name = side + "_floats"; n.Has(name.c_str()))
    return Vector(b, DType::kF32, Numbers(n, name));
  if (const std::string name = side + "_tensor"; n.Has(name.c_str()))
    return FlattenFrom(b, b.Constant(n.TensorValue(name.c_str())), 0);
  return b.Fail(Unsupported("the ", side,
                            " must be numbers; encode strings before the "
                            "model"));
}

Value DefaultEntry(Builder& b, NodeView& n, DType dtype) {
  n.Ignore({"default_string"});
  const Value whole = Integers(b, {n.Int("default_int64", -1)});
  const Value real = Vector(b, DType::kF32, {n.Float("default_float", -0.0F)});
  if (n.Has("default_tensor"))
    return b.Reshape(b.Constant(n.TensorValue("default_tensor")), {1});
  return b.Cast(IsFloat(dtype) ? real : whole, dtype);
}

// A tree that finds a key by halving. It gives the place of the last equal one,
// counting from 1, or 0 for none.
absl::StatusOr<Trees> SearchTree(const std::vector<double>& keys) {
  Trees trees;
  RETURN_IF_ERROR(AddLeaf({}, trees));
  constexpr Trees::Link kAbsent = ~0;
  Trees::Link if_nan = kAbsent;
  std::map<double, Trees::Link> leaves;
  for (const double key : keys) {
    const Trees::Vote place = {0, static_cast<double>(trees.leaf_count())};
    (std::isnan(key) ? if_nan : leaves[key]) = ~trees.leaf_count();
    RETURN_IF_ERROR(AddLeaf({&place, 1}, trees));
  }
  const auto branch = [&](double low, double high, Trees::Link inside,
                          Trees::Link outside) {
    trees.branches.push_back({low, high, 0, inside, outside});
    return static_cast<Trees::Link>(trees.branches.size() - 1);
  };
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  // Subtrees in order, each with its highest key.
  std::vector<std::pair<double, Trees::Link>> level;
  level.reserve(leaves.size());
  for (const auto& [key, leaf] : leaves)
    level.emplace_back(key, branch(key, key, leaf, kAbsent));
  for (size_t step = 1; step < level.size(); step *= 2) {
    for (size_t i = 0; i + step < level.size(); i += 2 * step) {
      const auto [highest, right] = level[i + step];
      level[i] = {highest,
                  branch(-kInfinity, level[i].first, level[i].second, right)};
    }
  }
  trees.features = 1;
  trees.roots = {branch(-kInfinity, kInfinity,
                        level.empty() ? kAbsent : level[0].second, if_nan)};
  return trees;
}

// Whether two different i64 `keys` are the same in f64.
bool CollideAsDoubles(const Tensor& keys) {
  Shape sorted = ToVector<int64_t>(keys);
  std::ranges::sort(sorted);
  return std::ranges::adjacent_find(sorted, [](int64_t x, int64_t y) {
           return x != y && static_cast<double>(x) == static_cast<double>(y);
         }) != sorted.end();
}

Value LabelEncoder(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Value keys = Entries(b, n, "keys");
  const Value values = Entries(b, n, "values");
  const Value otherwise = DefaultEntry(b, n, b.dtype(values));
  if (b.type(keys) != Type{b.dtype(x), b.dims(values)}) {
    b.Fail(Invalid("expected a key of the input's type, ", NameOf(b.dtype(x)),
                   ", for each of ", ToString(b.type(values)), "; got ",
                   ToString(b.type(keys))));
  }
  const std::optional<Tensor> listed = b.constant(keys);
  if (!n.ok() || !listed) return {};
  const bool is_wide = b.dtype(x) == DType::kI64;
  if (is_wide && CollideAsDoubles(*listed))
    return b.Fail(Unsupported("two keys differ only past their 53rd bit"));
  absl::StatusOr<Trees> tree = SearchTree(ToVector<double>(*listed));
  if (!tree.ok()) return b.Fail(tree.status());
  const Value found =
      b.Emit(op::Forest{std::make_shared<const Trees>(*std::move(tree))},
             {Unsqueeze(b, b.Cast(x, DType::kF64), {-1})});
  Value places = Squeeze(b, b.Cast(found, DType::kI64), {-1});
  if (is_wide) {
    const Value key = Gather(b, PadAxis(b, keys, 0, 1, 0), places, 0);
    places = b.Select(Equal(b, key, x), places, b.ScalarLike(places, 0));
  }
  return Gather(b, Concat(b, {otherwise, values}, 0), places, 0);
}

// The maps are served as plain scores, in the order of their keys.
Value ZipMap(Builder& b, NodeView& n) {
  const Value scores = Samples(b, n);
  const Shape keys = ClassLabels(b, n, "classlabels_int64s");
  if (const Dim columns = b.dim(scores, 1); columns.is_constant())
    CheckLength(b, "classlabels", keys.size(), columns.value());
  return scores;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ai.onnx.ml.ArrayFeatureExtractor", ArrayFeatureExtractor},
    {"ai.onnx.ml.Binarizer", Binarizer},
    {"ai.onnx.ml.FeatureVectorizer", FeatureVectorizer},
    {"ai.onnx.ml.Imputer", Imputer},
    {"ai.onnx.ml.LabelEncoder", LabelEncoder},
    {"ai.onnx.ml.Normalizer", Normalizer},
    {"ai.onnx.ml.OneHotEncoder", OneHotEncoder},
    {"ai.onnx.ml.Scaler", Scaler},
    {"ai.onnx.ml.ZipMap", ZipMap},
});

}  // namespace

Operators FeatureOperators() { return kOperators; }

}  // namespace inferry::onnx_import
