#include "engine/vision/mask.h"

#include <algorithm>
#include <utility>

namespace inferry {

void ForEachRun(const Mask& mask, absl::FunctionRef<void(ColumnRun)> visit) {
  const int64_t height = mask.size.height;
  int64_t at = 0;
  for (size_t i = 0; i < mask.counts.size(); ++i) {
    const int64_t end = std::min(at + mask.counts[i], mask.size.area());
    while (i % 2 == 1 && at < end) {
      const int64_t top = at % height;
      const int64_t bottom = std::min(top + end - at, height);
      visit({static_cast<int>(at / height), static_cast<int>(top),
             static_cast<int>(bottom)});
      at += bottom - top;
    }
    at = end;
  }
}

void MaskWriter::Add(ColumnRun run) {
  if (run.top >= run.bottom) return;
  const int64_t begin = int64_t{run.x} * mask_.size.height + run.top;
  if (empty() || begin > end_)
    mask_.counts.insert(mask_.counts.end(),
                        {static_cast<uint32_t>(begin - end_), 0});
  mask_.counts.back() += run.bottom - run.top;
  end_ = begin + run.bottom - run.top;
}

Mask MaskWriter::Finish() && {
  if (end_ < mask_.size.area())
    mask_.counts.push_back(static_cast<uint32_t>(mask_.size.area() - end_));
  return std::move(mask_);
}

}  // namespace inferry
