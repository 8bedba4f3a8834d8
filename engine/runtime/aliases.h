// Finds the tensors that can lie inside others, so that a Concat or a Slice has
// nothing to copy. Thread-safe.

#ifndef ENGINE_RUNTIME_ALIASES_H_
#define ENGINE_RUNTIME_ALIASES_H_

#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/backends/backend.h"
#include "engine/runtime/program.h"

namespace inferry {

// A node with every size constant.
struct SizedNode {
  Op op;
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
};

inline size_t BytesOf(const TensorType& type) {
  return ElementCount(type.shape) * SizeOf(type.dtype);
}

// Where a tensor lies in the memory of `whole`.
struct Alias {
  Value whole;
  size_t offset = 0;  // In bytes.
  int64_t pitch = 0;  // As a Buffer's.
};

class Aliases {
 public:
  // `nodes` has, for each step, those that it runs.
  Aliases(const Segment& segment,
          std::span<const std::vector<SizedNode>> nodes);

  // Its whole lies in no other. That is `value` itself if it has its own
  // memory. An export is all of its whole.
  Alias Resolve(Value value) const;

  // Whether `step` has nothing to do: a Reshape, or a copy that is in place.
  bool IsIdle(int step) const { return idle_[step]; }
  // Whether that operand of a Concat already lies in its output.
  bool IsInPlace(int step, int operand) const {
    return in_place_.contains({step, operand});
  }

 private:
  struct Facts {
    const Step* maker = nullptr;  // Null if it comes from outside the segment.
    Value unreshaped;
    int dense_reads = 0;  // By steps that take no pitch.
    bool is_exported = false;
  };

  Facts& FactsOf(Value value);
  bool PlaceParts(int index, const Step& step, const SizedNode& concat);
  bool PlaceSlice(const Step& step, const SizedNode& slice);

  std::unordered_map<int, Facts> facts_;
  std::unordered_map<int, Alias> parents_;
  std::vector<bool> idle_;
  std::set<std::pair<int, int>> in_place_;
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_ALIASES_H_
