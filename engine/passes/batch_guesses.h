// Where the rows of a graph's inputs might lie, for OpenBatch to prove.
// Thread-safe.

#ifndef ENGINE_PASSES_BATCH_GUESSES_H_
#define ENGINE_PASSES_BATCH_GUESSES_H_

#include <vector>

#include "engine/passes/passes.h"

namespace inferry {

struct BatchGuess {
  Dim size;               // 1, or one input's open size.
  std::vector<int> axes;  // As BatchAxes::inputs.
};

// Unimplemented, saying why, unless all first sizes are 1 or all are open.
absl::StatusOr<BatchGuess> GuessFirstAxes(const Graph& graph);

// A few more, the likeliest first.
std::vector<BatchGuess> GuessOtherAxes(const Graph& graph);

// Exporters often give each input's batch size a name of its own. In this graph
// all have the guess's.
Rewritten WithOneBatchSize(const Graph& graph, const BatchGuess& guess);

}  // namespace inferry

#endif  // ENGINE_PASSES_BATCH_GUESSES_H_
