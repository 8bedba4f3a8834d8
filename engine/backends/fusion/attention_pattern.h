// Finds attention in a graph, with the movements that split and join its heads.
// Thread-safe.

#ifndef ENGINE_BACKENDS_FUSION_ATTENTION_PATTERN_H_
#define ENGINE_BACKENDS_FUSION_ATTENTION_PATTERN_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "absl/functional/function_ref.h"
#include "engine/backends/backend.h"

namespace inferry {

// A stack of matrices within a buffer. A stride of 0 repeats.
struct MatrixStack {
  int buffer = 0;  // Among the fusion's inputs.
  int64_t offset = 0;
  Shape strides;  // Along the axes of `heads`, then rows and columns.
};

// softmax(scale * queries x keys + mask) x values.
struct AttentionLayout {
  Shape heads;
  int64_t query_count;
  int64_t key_count;
  int64_t depth;
  int64_t value_depth;
  float scale;
  // Exporters guard against a query whose every key is masked.
  bool zeroes_nans;

  MatrixStack queries;  // [query_count, depth], with dense rows.
  MatrixStack keys;     // [depth, key_count]
  MatrixStack values;   // [key_count, value_depth]
  std::optional<MatrixStack> mask;
  MatrixStack output;  // With dense rows.
};

using AttentionBinder = std::function<absl::StatusOr<Launch>(
    const AttentionLayout&, const BindArgs&)>;

// The attention that ends at `site`, on an element type that `suits`.
std::optional<Fusion> MatchAttention(const FusionSite& site,
                                     absl::FunctionRef<bool(DType)> suits,
                                     const AttentionBinder& bind);

}  // namespace inferry

#endif  // ENGINE_BACKENDS_FUSION_ATTENTION_PATTERN_H_
