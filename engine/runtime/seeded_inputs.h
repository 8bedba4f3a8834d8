// Made-up inputs, for running a network that nobody has sent any. Thread-safe.

#ifndef ENGINE_RUNTIME_SEEDED_INPUTS_H_
#define ENGINE_RUNTIME_SEEDED_INPUTS_H_

#include <cstdint>
#include <random>

#include "absl/status/statusor.h"
#include "engine/tensor/data_desc.h"
#include "engine/tensor/tensor.h"

namespace inferry {

inline constexpr int kDefaultSeededSize = 128;

// The input's shape, with `batch` for an open number of rows, 3 for a picture's
// open channels, and `size` for every other open size.
Shape SeededShape(const DataDesc& input, int64_t batch, int64_t size);

// Floats lie in [0, 1), and in its upper half if they are `mild` or few: those
// are settings such as a speed, which may divide. Integers are 1, which suits a
// mask, a token and an index alike.
absl::StatusOr<Tensor> SeededTensor(DType dtype, const Shape& shape,
                                    std::minstd_rand& random,
                                    bool mild = false);

}  // namespace inferry

#endif  // ENGINE_RUNTIME_SEEDED_INPUTS_H_
