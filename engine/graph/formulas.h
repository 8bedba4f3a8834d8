// Functions and normalisations that importers share. Errors stick to the
// builder.

#ifndef ENGINE_GRAPH_FORMULAS_H_
#define ENGINE_GRAPH_FORMULAS_H_

#include <cstdint>

#include "engine/graph/builder.h"

namespace inferry {

// These formulas cancel digits, so they are worked out in f64. Results have the
// type of `x`.
Value Sinh(Builder& b, Value x);
Value Cosh(Builder& b, Value x);
Value Asinh(Builder& b, Value x);
Value Acosh(Builder& b, Value x);
Value Atanh(Builder& b, Value x);

Value IsNan(Builder& b, Value x);

// sqrt(mean(x * x) + epsilon), keeping the axes.
Value RootMeanSquare(Builder& b, Value x, const Shape& axes, double epsilon);
// `x` less its mean.
Value Centred(Builder& b, Value x, const Shape& axes);
// To mean 0 and variance 1 over the axes from `axis` on, which is not negative.
Value Standardized(Builder& b, Value x, int axis, double epsilon);

// x / (bias + alpha * m) ^ beta, where m is the mean square over `size`
// neighbours on axis 1.
Value LocalResponseNorm(Builder& b, Value x, int64_t size, double alpha,
                        double beta, double bias);

}  // namespace inferry

#endif  // ENGINE_GRAPH_FORMULAS_H_
