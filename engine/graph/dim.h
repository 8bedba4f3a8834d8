// Sizes that may not be known until a request arrives.

#ifndef ENGINE_GRAPH_DIM_H_
#define ENGINE_GRAPH_DIM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/tensor/shape.h"

namespace inferry {

struct DimPolynomial;

// Identifies a symbol within this process.
using SymbolId = uint64_t;

// An integer: a constant, an expression over symbols, or unknown. Expressions
// are kept in a normal form, so == proves two equal; != proves nothing.
// Arithmetic that overflows, divides by zero or grows too large is unknown.
//
// Immutable, cheap to copy and thread-safe.
class Dim {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): a number is a Dim.
  Dim(int64_t constant = 0) : constant_(constant) {}

  // A new size, distinct from every other whatever its name.
  static Dim Symbol(std::string name);
  // A new integer that may be negative.
  static Dim SignedSymbol(std::string name);
  static Dim Unknown();

  bool known() const { return known_; }
  bool is_constant() const { return known_ && polynomial_ == nullptr; }
  // Requires is_constant().
  int64_t value() const { return constant_; }

  // Set if this is one bare symbol.
  std::optional<SymbolId> symbol() const;
  // Every symbol in the expression, sorted.
  const std::vector<SymbolId>& symbols() const;
  bool Mentions(const Dim& symbol) const;
  bool HasSignedSymbol() const;

  // Bounds that hold for all values of the symbols.
  double lowest() const;
  double highest() const;

  std::string ToString() const;

  bool operator==(const Dim& other) const;

 private:
  friend struct DimPolynomial;

  int64_t constant_ = 0;
  bool known_ = true;
  std::shared_ptr<const DimPolynomial> polynomial_;
};

using Dims = std::vector<Dim>;

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);
Dim FloorDiv(const Dim& a, const Dim& b);
// For b > 0.
Dim CeilDiv(const Dim& a, const Dim& b);
Dim Min(const Dim& a, const Dim& b);
Dim Max(const Dim& a, const Dim& b);
// `b` if `a` is 1, else `a`: for two sizes that are equal or of which one is 1.
Dim BroadcastSize(const Dim& a, const Dim& b);
Dim IfNegative(const Dim& test, const Dim& then, const Dim& otherwise);

Dim Product(const Dims& dims, size_t begin, size_t end);
inline Dim Product(const Dims& dims) { return Product(dims, 0, dims.size()); }

inline Dims ToDims(const Shape& shape) { return {shape.begin(), shape.end()}; }
// Empty unless every dim is constant.
std::optional<Shape> ConstantShape(const Dims& dims);
std::string ToString(const Dims& dims);

// The values of symbols during one run. Not thread-safe.
class SymbolValues {
 public:
  // A symbol is set once.
  void Set(SymbolId symbol, int64_t value) { values_[symbol] = value; }
  std::optional<int64_t> Find(SymbolId symbol) const;

  // A constant, or unknown if a symbol has no value or the arithmetic fails.
  Dim Evaluate(const Dim& dim);

 private:
  friend struct DimPolynomial;

  // Also remembers subexpressions, which may be shared many times over.
  std::unordered_map<uint64_t, int64_t> values_;
};

// Replaces symbols within sizes. Not thread-safe.
class Substitution {
 public:
  // All come before the first Apply.
  void Replace(SymbolId symbol, Dim by) { results_[symbol] = std::move(by); }

  Dim Apply(const Dim& dim);

 private:
  friend struct DimPolynomial;

  // Also remembers subexpressions.
  std::unordered_map<uint64_t, Dim> results_;
};

}  // namespace inferry

#endif  // ENGINE_GRAPH_DIM_H_
