// What a symbol itself shows of its inputs. Thread-safe.

#ifndef ENGINE_IMPORT_MXNET_INPUT_CLUES_H_
#define ENGINE_IMPORT_MXNET_INPUT_CLUES_H_

#include <string>
#include <vector>

#include "engine/import/mxnet/lower_symbol.h"

namespace inferry::mxnet_import {

struct InputClue {
  // The likeliest type, with every size open that no weight fixes.
  DataDesc desc;
  // Whether the symbol takes no other rank.
  bool is_certain = false;
};

// Follows each of the variables `names` to the first layer that says something
// of its shape.
std::vector<InputClue> FindClues(const Checkpoint& checkpoint,
                                 const std::vector<std::string>& names);

}  // namespace inferry::mxnet_import

#endif  // ENGINE_IMPORT_MXNET_INPUT_CLUES_H_
