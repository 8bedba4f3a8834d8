// Turns the comparisons of ONNX's trees into the core's, and checks them.

#ifndef ENGINE_IMPORT_ONNX_DECISION_TREES_H_
#define ENGINE_IMPORT_ONNX_DECISION_TREES_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "engine/graph/trees.h"

namespace inferry::onnx_import {

// A branch as a file states it. Its links count in the list that holds it.
struct Split {
  // In the order of TreeEnsemble's numbers.
  enum Mode : uint8_t {
    kAtMost,
    kBelow,
    kAtLeast,
    kAbove,
    kEqual,
    kUnequal,
    kMember,
  };

  Mode mode;
  bool missing_is_true;  // Where NaN goes, whatever the mode.
  int64_t feature;
  double threshold;
  Trees::Link if_true;
  Trees::Link if_false;
  std::span<const double> members;
};

// Adds a leaf to `trees`, whose targets and combination must be set.
absl::Status AddLeaf(std::span<const Trees::Vote> votes, Trees& trees);

// Sets the branches, roots and features of `trees`. Every link must be in
// range. A cycle or a bad feature is an error, in which `label` names the
// split. So are trees that share too many branches. Thread-safe.
absl::Status SetBranches(std::span<const Split> splits,
                         std::span<const Trees::Link> roots,
                         const std::function<std::string(int32_t)>& label,
                         Trees& trees);

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_DECISION_TREES_H_
