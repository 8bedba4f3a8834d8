// Operators that change or read the shape, and move no data.

#include <algorithm>
#include <array>
#include <optional>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/specialization.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

enum ReshapeCode : int8_t {
  kCopy = 0,
  kInfer = -1,
  kCopyRest = -2,
  kMerge = -3,
  kSplit = -4,
};

// Sizes that both have cancel, which keeps an open quotient simple.
Dim InferredSize(Dims from, Dims to) {
  for (Dim& size : from) {
    const auto same = std::ranges::find(to, size);
    if (same != to.end()) size = *same = 1;
  }
  return FloorDiv(Product(from), Product(to));
}

// The sizes that `codes` ask for, as a cursor moves over `from`. Empty if they
// do not fit.
std::optional<Dims> DecodeSizes(const Shape& codes, const Dims& from) {
  Dims to;
  std::optional<size_t> inferred;
  size_t at = 0;
  for (size_t i = 0; i < codes.size(); ++i) {
    const size_t left = from.size() - std::min(at, from.size());
    if (codes[i] > 0 || (codes[i] == kInfer && !inferred)) {
      if (codes[i] == kInfer) inferred = to.size();
      to.emplace_back(std::max<int64_t>(codes[i], 1));
      ++at;
    } else if (codes[i] == kCopy && left >= 1) {
      to.push_back(from[at++]);
    } else if (codes[i] == kCopyRest) {
      while (at < from.size()) to.push_back(from[at++]);
    } else if (codes[i] == kMerge && left >= 2) {
      to.push_back(from[at] * from[at + 1]);
      at += 2;
    } else if (codes[i] == kSplit && left >= 1 && i + 2 < codes.size()) {
      const int64_t outer = codes[++i];
      const int64_t inner = codes[++i];
      if (outer < 1 && inner < 1) return std::nullopt;
      to.push_back(outer == kInfer ? FloorDiv(from[at], inner) : Dim(outer));
      to.push_back(inner == kInfer ? FloorDiv(from[at], outer) : Dim(inner));
      ++at;
    } else {
      return std::nullopt;
    }
  }
  if (inferred) to[*inferred] = InferredSize(from, to);
  return to;
}

// The oldest spelling, in which 0 is the size to infer.
Shape CodesOfTargetShape(NodeView& n) {
  Shape codes = n.Ints("target_shape");
  std::ranges::replace(codes, int64_t{0}, int64_t{kInfer});
  if (n.Flag("keep_highest") && !codes.empty()) codes[0] = kCopy;
  return codes;
}

Value Reshape(Builder& b, NodeView& n) {
  n.Ignore({"target_shape", "keep_highest"});
  const Value x = n.Input(0);
  Shape codes = n.Ints("shape");
  const bool reverse = n.Flag("reverse") && !codes.empty();
  if (codes.empty()) codes = CodesOfTargetShape(n);
  Dims from = b.dims(x);
  if (reverse) {
    std::ranges::reverse(codes);
    std::ranges::reverse(from);
  }
  std::optional<Dims> to = DecodeSizes(codes, from);
  if (!to || codes.empty()) {
    return n.Refuse("shape",
                    absl::StrCat("sizes that fit ", ToString(b.type(x))));
  }
  if (reverse) std::ranges::reverse(*to);
  return b.Reshape(x, *to);
}

// An attribute that counts axes, from the end if it is negative.
int Boundary(NodeView& n, const char* name, int otherwise, int rank) {
  const int64_t given = n.Int(name, otherwise);
  if (given < -rank || given > rank) {
    n.Refuse(name, absl::StrCat("a number from ", -rank, " to ", rank));
    return otherwise;
  }
  return static_cast<int>(given < 0 ? given + rank : given);
}

Value ReshapeLike(Builder& b, NodeView& n) {
  Dims dims = b.dims(n.Input(0));
  const Dims like = b.dims(n.Input(1));
  const int rank = b.rank(n.Input(0));
  const int like_rank = b.rank(n.Input(1));
  const int begin = Boundary(n, "lhs_begin", 0, rank);
  const int end = Boundary(n, "lhs_end", rank, rank);
  const int like_begin = Boundary(n, "rhs_begin", 0, like_rank);
  const int like_end = Boundary(n, "rhs_end", like_rank, like_rank);
  if (begin > end || like_begin > like_end)
    return b.Fail(Invalid("a range of axes ends before it begins"));
  dims.erase(dims.begin() + begin, dims.begin() + end);
  dims.insert(dims.begin() + begin, like.begin() + like_begin,
              like.begin() + like_end);
  return b.Reshape(n.Input(0), dims);
}

Value Flatten(Builder& b, NodeView& n) { return FlattenFrom(b, n.Input(0), 1); }

Value ExpandDims(Builder& b, NodeView& n) {
  return Unsqueeze(b, n.Input(0), {n.Int("axis")});
}

Value SqueezeAxes(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Shape axes = n.Ints("axis");
  return AtLeastVector(b,
                       n.Has("axis") ? Squeeze(b, x, axes) : SqueezeAll(b, x));
}

Value ShapeArray(Builder& b, NodeView& n) {
  return b.FromSizes(b.dims(n.Input(0)));
}

Value SizeArray(Builder& b, NodeView& n) {
  return b.FromSizes({Product(b.dims(n.Input(0)))});
}

Value Copy(Builder& /*b*/, NodeView& n) { return n.Input(0); }

// Every tensor is dense here.
Value CastStorage(Builder& /*b*/, NodeView& n) {
  n.Ignore({"stype"});
  return n.Input(0);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Flatten flatten", Flatten},
    {"Reshape reshape", Reshape},
    {"_copy identity _identity_with_attr_like_rhs _CrossDeviceCopy", Copy},
    {"cast_storage", CastStorage},
    {"expand_dims", ExpandDims},
    {"reshape_like", ReshapeLike},
    {"shape_array", ShapeArray},
    {"size_array", SizeArray},
    {"squeeze", SqueezeAxes},
});

}  // namespace

Operators ReshapingOperators() { return kOperators; }

}  // namespace inferry::mxnet_import
