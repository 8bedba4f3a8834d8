// What every kernel of op::Attention checks first. Thread-safe.

#ifndef ENGINE_GRAPH_SEQUENCE_OFFSETS_H_
#define ENGINE_GRAPH_SEQUENCE_OFFSETS_H_

#include <algorithm>
#include <cstdint>
#include <span>

#include "engine/base/status.h"

namespace inferry {

// The lists are of one length, which is not 0. A sequence may have no more
// queries than keys, so that each query sees a key.
inline absl::Status CheckSequenceOffsets(std::span<const int64_t> of_queries,
                                         int64_t queries,
                                         std::span<const int64_t> of_keys,
                                         int64_t keys) {
  const auto covers = [](std::span<const int64_t> offsets, int64_t count) {
    return offsets.front() == 0 && offsets.back() == count &&
           std::ranges::is_sorted(offsets);
  };
  if (!covers(of_queries, queries) || !covers(of_keys, keys))
    return Invalid("the sequences' lengths do not add up to the ", keys,
                   " tokens");
  for (size_t i = 1; i < of_keys.size(); ++i) {
    if (of_queries[i] - of_queries[i - 1] > of_keys[i] - of_keys[i - 1])
      return Invalid("sequence ", i - 1, " has more queries than keys");
  }
  return absl::OkStatus();
}

}  // namespace inferry

#endif  // ENGINE_GRAPH_SEQUENCE_OFFSETS_H_
