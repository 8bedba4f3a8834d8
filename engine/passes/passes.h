// Rewrites from graph to graph, one a file. Each keeps the inputs, the outputs
// and, up to rounding, what is computed, for all values of the symbols.
//
// All write through a Builder, so all fold constants, merge common
// subexpressions and drop dead code too. Thread-safe.

#ifndef ENGINE_PASSES_PASSES_H_
#define ENGINE_PASSES_PASSES_H_

#include <memory>

#include "absl/status/statusor.h"
#include "engine/graph/graph.h"
#include "engine/tensor/batch_axes.h"

namespace inferry {

using Rewritten = absl::StatusOr<std::shared_ptr<const Graph>>;

// `graph` with first sizes fixed at 1 opened. Fails, saying why, unless inputs
// with equal first sizes give outputs whose rows are independent.
Rewritten OpenBatch(const std::shared_ptr<const Graph>& graph);

struct OpenedBatch {
  std::shared_ptr<const Graph> graph;
  BatchAxes axes;
};

// Likewise, but if that fails it looks for the rows on other axes, and lets
// them share small inputs. The error is that of the first axis.
absl::StatusOr<OpenedBatch> OpenBatchOnAnyAxis(
    const std::shared_ptr<const Graph>& graph);

// Runs the passes below, on the branches of each If as well.
Rewritten Optimize(std::shared_ptr<const Graph> graph);

// Computes f16 and bf16 values in f32.
Rewritten WidenHalves(const Graph& graph);

// Makes s8 levels u8, and does movements and maximum pools on the levels, ahead
// of the Dequantize.
Rewritten KeepLevels(const Graph& graph);

// Makes an IntegerConv of a Conv on levels and quantized weights, and f32
// constants of the other quantized weights.
Rewritten FormIntegerConvs(const Graph& graph);

// Fuses tails and Quantize into the IntegerConv before them, and makes an
// OnLevels or a Lookup of what else lies between two sets of levels.
Rewritten FuseLevels(const Graph& graph);

// For a device with no integer kernels, before Optimize: writes Quantize and
// Dequantize as f32 arithmetic.
Rewritten SpellOutQuantization(const Graph& graph);

// Turns a gather that takes every element in order into a reshape.
Rewritten DropIdentityGathers(const Graph& graph);

// Turns a dense layer on one-hot rows into a gather of its weights.
Rewritten GatherOneHot(const Graph& graph);

// Finds the activations that exporters spell out: SiLU, GELU, hard swish.
Rewritten RecognizeActivations(const Graph& graph);

// Finds layer normalisation spelled out as means and arithmetic.
Rewritten RecognizeLayerNorm(const Graph& graph);

// Moves transpositions towards the outputs, where they meet and cancel. This
// leaves a convolutional trunk channels-last from end to end.
Rewritten SinkTransposes(const Graph& graph);

// Folds constant scales and shifts into the weights next to them.
Rewritten FoldAffine(const Graph& graph);

// Folds padding with zeros into the convolution that follows.
Rewritten FoldPads(const Graph& graph);

// Turns constant padding of the last axis alone into a concatenation, which
// copies whole rows, as in the shortcuts of MediaPipe's networks.
Rewritten JoinChannelPads(const Graph& graph);

// Makes one slice of two that cut different axes.
Rewritten MergeSlices(const Graph& graph);

// Folds the stacking of 2x2 squares of pixels along the channels, as in YOLO's
// "Focus" layer, into the convolution that follows, whose window doubles.
Rewritten FoldSpaceToDepth(const Graph& graph);

// Takes the maximum of a large window along each axis in turn.
Rewritten SeparatePools(const Graph& graph);

// Fuses activations and residual additions into the convolution before them.
Rewritten FuseTails(const Graph& graph);

// After Optimize, runs the next two, whose results only the CPU's back ends
// take.
Rewritten OptimizeForCpu(std::shared_ptr<const Graph> graph);

// Makes one layer of those with few outputs that read the same input through
// the same window, such as a detector's heads, and slices its result.
Rewritten MergeSiblings(const Graph& graph);
bool HasThinSiblings(const Graph& graph);

// Fuses a PReLU, and a second activation, into the convolution before them.
Rewritten FuseCpuTails(const Graph& graph);

// Not part of Optimize, and it rounds: gives f32 products, and what lies
// between them, operands of the 16-bit type `narrow`. What follows the last
// product, such as the decoding of boxes, stays f32, as does what could
// overflow.
Rewritten NarrowProducts(const Graph& graph, DType narrow);

// Turns a transposition that moves only axes of size 1 into a reshape.
Rewritten ReshapeIdleTransposes(const Graph& graph);

}  // namespace inferry

#endif  // ENGINE_PASSES_PASSES_H_
