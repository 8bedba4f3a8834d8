#include "engine/passes/batch_guesses.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/base/status.h"
#include "engine/passes/rewriter.h"

namespace inferry {
namespace {

// Requests share a batch only if these values are equal, so they are compared.
constexpr int64_t kMostSharedElements = 16;
// Each guess costs a pass over the graph.
constexpr size_t kMostGuesses = 4;

bool CanBeShared(const Type& type) {
  const Dim elements = Product(type.dims, 0, type.dims.size());
  return elements.is_constant() && elements.value() <= kMostSharedElements;
}

// Whether the open batch size of `input` is on an axis that has no rows.
bool IsUsedElsewhere(const std::vector<Type>& types,
                     const std::vector<int>& axes, size_t input) {
  const Dim& size = types[input].dims[axes[input]];
  for (size_t i = 0; i < types.size(); ++i) {
    for (int axis = 0; axis < types[i].rank(); ++axis) {
      if (axis != axes[i] && types[i].dims[axis].Mentions(size)) return true;
    }
  }
  return false;
}

// An input that lacks an open `size` offers its own first one.
std::optional<BatchGuess> GuessFor(const std::vector<Type>& types,
                                   const Dim& size) {
  BatchGuess guess = {size};
  for (const Type& type : types) {
    auto found = std::ranges::find(type.dims, size);
    if (found == type.dims.end() && size != 1) {
      found = std::ranges::find_if(
          type.dims, [](const Dim& dim) { return dim.symbol().has_value(); });
    }
    if (found == type.dims.end() && !CanBeShared(type)) return std::nullopt;
    guess.axes.push_back(found == type.dims.end()
                             ? BatchAxes::kShared
                             : static_cast<int>(found - type.dims.begin()));
  }
  bool has_rows = false;
  for (size_t i = 0; i < types.size(); ++i) {
    if (guess.axes[i] == BatchAxes::kShared) continue;
    if (size != 1 && IsUsedElsewhere(types, guess.axes, i)) return std::nullopt;
    has_rows = true;
  }
  return has_rows ? std::optional(guess) : std::nullopt;
}

void Substitute(Substitution& substitution, std::vector<Type>& types) {
  for (Type& type : types) {
    for (Dim& size : type.dims) size = substitution.Apply(size);
  }
}

Rewritten Substitute(Substitution& substitution, const Graph& graph) {
  std::vector<Type> types = InputTypes(graph);
  Substitute(substitution, types);
  const auto rule = [&](Rewriter& r, const Node&, Op& op, Values&) {
    ForEachSize(op, [&](Dim& size) { size = substitution.Apply(size); });
    if (auto* loop = std::get_if<op::Loop>(&op))
      Substitute(substitution, loop->results);
    if (auto* choice = std::get_if<op::If>(&op))
      Substitute(substitution, choice->results);
    for (std::shared_ptr<const Graph>* inner : SubgraphsOf(op)) {
      Rewritten rewritten = Substitute(substitution, **inner);
      if (!rewritten.ok()) return r.Fail(rewritten.status());
      *inner = *std::move(rewritten);
    }
    return Value{};
  };
  return Rewrite(graph, rule, types);
}

}  // namespace

absl::StatusOr<BatchGuess> GuessFirstAxes(const Graph& graph) {
  const std::vector<Type> types = InputTypes(graph);
  if (types.empty()) return Unsupported("the model has no inputs");
  const std::vector<int> axes(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    const Type& type = types[i];
    const auto refuse = [&](const char* why) {
      return Unsupported("input \"", graph.inputs()[i].name, "\" is ",
                         ToString(type), why);
    };
    if (type.rank() == 0 || (type.dims[0] != 1 && !type.dims[0].symbol()))
      return refuse(", whose first size is neither dynamic nor 1");
    if (type.dims[0].is_constant() != types[0].dims[0].is_constant())
      return refuse(", whose first size is not that of the first input");
    if (type.dims[0] != 1 && IsUsedElsewhere(types, axes, i))
      return refuse(", whose first size is used on another axis too");
  }
  return BatchGuess{types[0].dims[0], axes};
}

std::vector<BatchGuess> GuessOtherAxes(const Graph& graph) {
  const std::vector<Type> types = InputTypes(graph);
  Dims sizes;
  const auto add = [&](const Dim& size) {
    if (size.symbol() && sizes.size() < kMostGuesses &&
        std::ranges::find(sizes, size) == sizes.end()) {
      sizes.push_back(size);
    }
  };
  for (const Type& type : types) {
    if (type.rank() > 0 && sizes.size() + 1 < kMostGuesses) add(type.dims[0]);
  }
  // Beside a size of 1, an open one on an inner axis is likely a length.
  sizes.emplace_back(1);
  for (const Type& type : types) std::ranges::for_each(type.dims, add);
  std::vector<BatchGuess> guesses;
  for (const Dim& size : sizes) {
    if (auto guess = GuessFor(types, size))
      guesses.push_back(*std::move(guess));
  }
  return guesses;
}

Rewritten WithOneBatchSize(const Graph& graph, const BatchGuess& guess) {
  Substitution substitution;
  for (size_t i = 0; i < guess.axes.size(); ++i) {
    if (guess.axes[i] == BatchAxes::kShared) continue;
    const Dim& size = graph.type(graph.inputs()[i].value).dims[guess.axes[i]];
    if (size != guess.size) substitution.Replace(size.symbols()[0], guess.size);
  }
  return Substitute(substitution, graph);
}

}  // namespace inferry
