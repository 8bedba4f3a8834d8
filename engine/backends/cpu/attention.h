// softmax(scale * queries x keys + mask) x values, head by head and a block of
// queries at a time, so that the scores never leave the cache. Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_ATTENTION_H_
#define ENGINE_BACKENDS_CPU_ATTENTION_H_

#include <cstdint>
#include <optional>

#include "engine/backends/backend.h"

namespace inferry::cpu {

// A stack of matrices within a buffer. A stride of 0 repeats.
struct MatrixStack {
  int buffer = 0;
  int64_t offset = 0;
  Shape strides;  // Along the axes of `heads`, then rows and columns.
};

struct Attention {
  absl::Status operator()(const RunArgs& run) const;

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

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_ATTENTION_H_
