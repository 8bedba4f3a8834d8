// Random numbers. They follow MXNet's distributions, not its stream.

#include <algorithm>
#include <array>
#include <utility>

#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

// Draws in f64, for parameters that broadcast against the result.
class Source {
 public:
  Source(Builder& b, NodeView& n, Dims dims)
      : b_(b), n_(n), dims_(std::move(dims)) {}

  Value Uniform(Value low, Value high) {
    return b_.Add(low, b_.Mul(b_.Sub(high, low), Unit()));
  }

  Value Normal(Value mean, Value deviation) {
    return b_.Add(mean, b_.Mul(deviation, Next(op::Random::kNormal)));
  }

  Value Gamma(Value shape, Value scale) {
    return b_.Mul(Next(op::Random::kGamma, shape), scale);
  }

  Value Exponential(Value rate, Value /*unused*/) {
    const Value above_zero = b_.Sub(One(), Next(op::Random::kUniform));
    return b_.Div(b_.Apply(UnaryKind::kLog, above_zero),
                  b_.Apply(UnaryKind::kNeg, rate));
  }

  Value Poisson(Value rate, Value /*unused*/) {
    return Next(op::Random::kPoisson, rate);
  }

  // The failures before `successes` of this chance each.
  Value NegativeBinomial(Value successes, Value chance) {
    return Poisson(Gamma(successes, b_.Div(b_.Sub(One(), chance), chance)), {});
  }

  // With no dispersion it is the Poisson distribution.
  Value GeneralizedNegativeBinomial(Value mean, Value dispersion) {
    const Value disperses = IsTrue(b_, dispersion);
    const Value alpha = b_.Select(disperses, dispersion, One());
    const Value rate = Gamma(b_.Div(One(), alpha), b_.Mul(mean, alpha));
    return Poisson(b_.Select(disperses, rate, mean), {});
  }

  Value Next(op::Random::Kind kind, Value parameter = {}) {
    return Draw(b_, kind, DType::kF64, dims_, n_.NextSeed(), parameter);
  }

 private:
  Value One() { return b_.Scalar(DType::kF64, 1); }

  // Below 1 even as an f32.
  Value Unit() {
    return b_.Cast(
        Draw(b_, op::Random::kUniform, DType::kF32, dims_, n_.NextSeed()),
        DType::kF64);
  }

  Builder& b_;
  NodeView& n_;
  Dims dims_;
};

struct Distribution {
  Value (Source::*draw)(Value, Value);
  // The attributes that are its parameters. The second defaults to 1.
  const char* first;
  double first_default;
  const char* second = nullptr;
};

constexpr Distribution kUniform = {&Source::Uniform, "low", 0, "high"};
constexpr Distribution kNormal = {&Source::Normal, "loc", 0, "scale"};
constexpr Distribution kGamma = {&Source::Gamma, "alpha", 1, "beta"};
constexpr Distribution kExponential = {&Source::Exponential, "lam", 1};
constexpr Distribution kPoisson = {&Source::Poisson, "lam", 1};
constexpr Distribution kBinomial = {&Source::NegativeBinomial, "k", 1, "p"};
constexpr Distribution kGeneralized = {&Source::GeneralizedNegativeBinomial,
                                       "mu", 1, "alpha"};

Dims StatedShape(NodeView& n) {
  const Shape shape = n.Ints("shape");
  if (shape.empty() || std::ranges::min(shape) < 1)
    n.Refuse("shape", "every size, since none is inferred from its uses");
  return ToDims(shape);
}

Value FromAttributes(Builder& b, NodeView& n, const Distribution& law,
                     const Dims& dims, DType dtype) {
  const auto parameter = [&](const char* name, double otherwise) {
    return name == nullptr ? Value{}
                           : b.Scalar(DType::kF64, n.Float(name, otherwise));
  };
  Source source(b, n, dims);
  return b.Cast((source.*law.draw)(parameter(law.first, law.first_default),
                                   parameter(law.second, 1)),
                dtype);
}

template <const Distribution& kLaw>
Value Random(Builder& b, NodeView& n) {
  return FromAttributes(b, n, kLaw, StatedShape(n),
                        n.ElementType("dtype", DType::kF32));
}

template <const Distribution& kLaw>
Value Like(Builder& b, NodeView& n) {
  return FromAttributes(b, n, kLaw, b.dims(n.Input(0)), b.dtype(n.Input(0)));
}

// For each element of the inputs, a `shape` of draws.
template <const Distribution& kLaw>
Value Sample(Builder& b, NodeView& n) {
  Dims dims = b.dims(n.Input(0));
  Dims spread = dims;
  for (const int64_t size : n.Ints("shape")) {
    dims.emplace_back(size);
    spread.emplace_back(1);
  }
  const auto parameter = [&](int input) {
    return b.Reshape(b.Cast(n.Input(input), DType::kF64), spread);
  };
  Source source(b, n, dims);
  const Value draws = (source.*kLaw.draw)(
      parameter(0), kLaw.second != nullptr ? parameter(1) : Value{});
  return b.Cast(draws, n.ElementType("dtype", DType::kF32));
}

Value RandomInteger(Builder& b, NodeView& n) {
  const double low = n.Float("low");
  const double count = n.Float("high") - low;
  if (count < 1) return n.Refuse("high", "more than low");
  const Value unit = Source(b, n, StatedShape(n)).Next(op::Random::kUniform);
  return b.Cast(
      Shifted(b, b.Apply(UnaryKind::kFloor, Scaled(b, unit, count)), low),
      n.ElementType("dtype", DType::kI32));
}

// Classes by the chances on the last axis, and perhaps their logarithms.
Value Multinomial(Builder& b, NodeView& n) {
  const Value chances = n.Input(0);
  const Dims shape = ToDims(n.Ints("shape"));
  if (!CheckRank(b, chances, 1)) return {};
  Dims dims = b.dims(chances);
  const Dim classes = dims.back();
  dims.pop_back();
  const Dim rows = Product(dims);
  dims.insert(dims.end(), shape.begin(), shape.end());
  if (dims.empty()) dims.emplace_back(1);

  const Value table = b.Reshape(chances, {rows, classes});
  const Value bounds =
      b.Emit(op::CumulativeSum{1}, {b.Cast(table, DType::kF64)});
  const Value unit =
      Source(b, n, {rows, Product(shape), 1}).Next(op::Random::kUniform);
  const Value passed =
      b.Apply(BinaryKind::kLessOrEqual, Unsqueeze(b, bounds, {1}), unit);
  const Value count =
      Reduce(b, ReduceKind::kSum, b.Cast(passed, DType::kF32), {2});
  const Value drawn = ClippedIndices(b, Squeeze(b, count, {2}), classes);
  if (n.Flag("get_prob")) {
    const Value chance = b.Emit(op::GatherElements{1}, {table, drawn});
    n.SetOutput(1, b.Reshape(b.Apply(UnaryKind::kLog, chance), dims));
  }
  return b.Reshape(b.Cast(drawn, n.ElementType("dtype", DType::kI32)), dims);
}

Value Shuffle(Builder& b, NodeView& n) {
  const Dim rows = b.dim(n.Input(0), 0);
  Values sorted = b.EmitAll(op::TopK{0, rows},
                            {Source(b, n, {rows}).Next(op::Random::kUniform)});
  sorted.resize(2);
  return Gather(b, n.Input(0), sorted[1], 0);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"_random_exponential random_exponential", Random<kExponential>},
    {"_random_exponential_like", Like<kExponential>},
    {"_random_gamma random_gamma", Random<kGamma>},
    {"_random_gamma_like", Like<kGamma>},
    {"_random_generalized_negative_binomial "
     "random_generalized_negative_binomial",
     Random<kGeneralized>},
    {"_random_generalized_negative_binomial_like", Like<kGeneralized>},
    {"_random_negative_binomial random_negative_binomial", Random<kBinomial>},
    {"_random_negative_binomial_like", Like<kBinomial>},
    {"_random_normal random_normal normal", Random<kNormal>},
    {"_random_normal_like", Like<kNormal>},
    {"_random_poisson random_poisson", Random<kPoisson>},
    {"_random_poisson_like", Like<kPoisson>},
    {"_random_randint random_randint", RandomInteger},
    {"_random_uniform random_uniform uniform", Random<kUniform>},
    {"_random_uniform_like", Like<kUniform>},
    {"_sample_exponential sample_exponential", Sample<kExponential>},
    {"_sample_gamma sample_gamma", Sample<kGamma>},
    {"_sample_generalized_negative_binomial "
     "sample_generalized_negative_binomial",
     Sample<kGeneralized>},
    {"_sample_multinomial sample_multinomial", Multinomial},
    {"_sample_negative_binomial sample_negative_binomial", Sample<kBinomial>},
    {"_sample_normal sample_normal", Sample<kNormal>},
    {"_sample_poisson sample_poisson", Sample<kPoisson>},
    {"_sample_uniform sample_uniform", Sample<kUniform>},
    {"_shuffle shuffle", Shuffle},
});

}  // namespace

Operators RandomOperators() { return kOperators; }

}  // namespace inferry::mxnet_import
