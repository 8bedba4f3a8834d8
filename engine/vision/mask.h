// Sets of a picture's pixels, in COCO's run-length encoding.

#ifndef ENGINE_VISION_MASK_H_
#define ENGINE_VISION_MASK_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/vision/picture.h"

namespace inferry {

// A plain value.
struct Mask {
  Size size;  // Of the picture.
  // The lengths of runs outside and inside by turns, from outside. They go down
  // each column, from the left, and add up to the area.
  std::vector<uint32_t> counts;
};

// The rows [top, bottom) of column x.
struct ColumnRun {
  int x = 0;
  int top = 0;
  int bottom = 0;
};

// In the mask's order. Runs past the last column are left out. Thread-safe.
void ForEachRun(const Mask& mask, absl::FunctionRef<void(ColumnRun)> visit);

// Thread-compatible.
class MaskWriter {
 public:
  explicit MaskWriter(Size size) : mask_{size} {}

  // It must lie after all that were added before.
  void Add(ColumnRun run);
  bool empty() const { return mask_.counts.empty(); }
  size_t count() const { return mask_.counts.size(); }
  Mask Finish() &&;

 private:
  Mask mask_;
  int64_t end_ = 0;  // Of the last run.
};

}  // namespace inferry

#endif  // ENGINE_VISION_MASK_H_
