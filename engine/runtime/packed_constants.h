// Sends a program's large constants, such as tables of embeddings, the way of
// its kernels' weights, so that they too are streamed and shared.

#ifndef ENGINE_RUNTIME_PACKED_CONSTANTS_H_
#define ENGINE_RUNTIME_PACKED_CONSTANTS_H_

#include <map>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "engine/runtime/program.h"
#include "engine/weights/weight_packer.h"

namespace inferry {

// Thread-compatible. The program must stay in its place meanwhile.
class PackedConstants {
 public:
  // Hands those that are deferred, or all, to the calling thread's packer.
  absl::Status Take(Program& program, bool takes_all);
  // Once that has finished.
  void PutBack();

 private:
  // Views of one tensor share a block.
  std::map<std::pair<const void*, size_t>, WeightPacker::Block> blocks_;
  std::vector<std::pair<Tensor*, WeightPacker::Block>> places_;
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_PACKED_CONSTANTS_H_
