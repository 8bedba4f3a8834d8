// The boxes that non-maximum suppression has kept so far.

#ifndef ENGINE_BACKENDS_REFERENCE_KEPT_BOXES_H_
#define ENGINE_BACKENDS_REFERENCE_KEPT_BOXES_H_

#include <array>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/base/box.h"
#include "engine/base/pacer.h"

namespace inferry::reference {

// Many boxes are filed in a grid, so that a new one meets only its neighbours.
// Thread-compatible.
class KeptBoxes {
 public:
  // Takes two opposite corners, in either order. Keeps the box, unless its
  // intersection over union with a kept one is above `limit`.
  // After an error, which is that of a checkpoint, it is of no more use.
  absl::StatusOr<bool> KeepUnlessCovered(const float* corners, float limit,
                                         Pacer& pacer);

 private:
  struct Cells {
    std::array<int64_t, 2> first;
    std::array<int64_t, 2> last;
  };

  // None where there is no grid, or `box` is too large or too far away for it.
  std::optional<Cells> CellsOf(const Box& box) const;
  // Adds the boxes that it may have met to `work`.
  bool IsCovered(const Box& box, float limit, int64_t& work) const;
  void File(const Box& box);
  absl::Status LayOutGrid(Pacer& pacer);

  std::vector<Box> all_;
  std::array<double, 2> cell_size_ = {0, 0};
  std::unordered_map<int64_t, std::vector<Box>> by_cell_;
  std::vector<Box> in_no_cell_;
};

}  // namespace inferry::reference

#endif  // ENGINE_BACKENDS_REFERENCE_KEPT_BOXES_H_
