// How a convolution of one map is cut into tasks: slices of the output's first
// axis, by blocks of output channels. The cut does not depend on the number of
// threads, so neither does the result. Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_CONV_CONV_TILING_H_
#define ENGINE_BACKENDS_CPU_CONV_CONV_TILING_H_

#include <cstdint>
#include <vector>

#include "engine/backends/cpu/onednn/onednn.h"

namespace inferry::cpu {

struct ConvSlice {
  int64_t first_input;
  int64_t first_output;
  // The first axis as the slice sees it, padded only where the map ends.
  WindowAxis axis;
};

// The output channels of a block: all of them if the filters are small or
// grouped, else `width`.
int64_t ChooseBlock(const onednn::ConvShape& shape, int64_t width);

std::vector<ConvSlice> ChooseSlices(const onednn::ConvShape& shape,
                                    int64_t block);

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_CONV_CONV_TILING_H_
