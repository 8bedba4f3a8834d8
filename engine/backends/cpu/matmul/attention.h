// softmax(scale * queries x keys + mask) x values, head by head and a block of
// queries at a time, so that the scores never leave the cache. Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_MATMUL_ATTENTION_H_
#define ENGINE_BACKENDS_CPU_MATMUL_ATTENTION_H_

#include "engine/backends/fusion/attention_pattern.h"

namespace inferry::cpu {

struct Attention : AttentionLayout {
  absl::Status operator()(const RunArgs& run) const;
};

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_MATMUL_ATTENTION_H_
