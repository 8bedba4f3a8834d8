// What says which rows may share a batch, and how much work each is.

#ifndef SERVER_SCHEDULING_BATCH_KEY_H_
#define SERVER_SCHEDULING_BATCH_KEY_H_

#include <bit>
#include <compare>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/tensor/tensor.h"
#include "server/base/clock.h"

namespace inferry {

enum class RowKind : uint8_t {
  kTensors,
  kPictures,
  // A batch joins what each row lends, end to end, so they may differ in size.
  kTexts,
};

// Rows with equal keys cost about the same, and share a batch if `merges`. A
// plain value.
struct BatchKey {
  // For rows that run alone. Those of about the same size share a key.
  static BatchKey Alone(RowKind kind, int64_t units) {
    return {.units = static_cast<int64_t>(std::bit_ceil<uint64_t>(units)),
            .kind = kind,
            .merges = false};
  }

  // Adds one row of an input whose rows lie along `axis`.
  void AddRowOf(const Tensor& input, int axis = 0) {
    Shape row = input.shape();
    row[axis] = 1;
    sizes.insert(sizes.end(),
                 {static_cast<int64_t>(input.dtype()), input.rank()});
    sizes.insert(sizes.end(), row.begin(), row.end());
    units += Product(row, 0, row.size());
  }

  // Adds the value of a small input that all rows of a batch must share.
  void AddShared(const Tensor& input) {
    for (const std::byte byte : std::span(input.bytes(), input.byte_size()))
      sizes.push_back(static_cast<int64_t>(byte));
  }

  // `units` comes first, so that a map keeps keys of like cost together.
  std::strong_ordering operator<=>(const BatchKey&) const = default;

  // Cost units: the values in a row's inputs, and so its pixels or its tokens.
  int64_t units = 0;
  RowKind kind = RowKind::kTensors;
  bool merges = true;
  std::vector<int64_t> sizes;
};

// One core's time for a row of so many units. Zero if it is not known.
struct RowCost {
  Clock::duration time = {};
  int64_t units = 1;
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_BATCH_KEY_H_
