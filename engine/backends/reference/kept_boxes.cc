#include "engine/backends/reference/kept_boxes.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "engine/base/status.h"

namespace inferry::reference {
namespace {

// Fewer boxes are quicker to compare one by one.
constexpr size_t kLeastForGrid = 256;
constexpr int64_t kMaxCellsAcross = 8;
constexpr int64_t kGridReach = 1 << 30;
// The most boxes from which the size of a cell is chosen.
constexpr int64_t kMaxSample = 4096;
// What a Pacer counts for finding the cells of one box.
constexpr int64_t kFilingWork = 256;

int64_t KeyOf(int64_t row, int64_t column) {
  return row * 2 * kGridReach + column;
}

Box BoxBetween(const float* corners) {
  const auto [x_min, x_max] = std::minmax(corners[0], corners[2]);
  const auto [y_min, y_max] = std::minmax(corners[1], corners[3]);
  return {x_min, y_min, x_max, y_max};
}

float Low(const Box& box, int axis) {
  return axis == 0 ? box.x_min : box.y_min;
}
float High(const Box& box, int axis) {
  return axis == 0 ? box.x_max : box.y_max;
}

bool IsCoveredBy(const Box& box, const std::vector<Box>& rivals, float limit) {
  return std::ranges::any_of(rivals, [&](const Box& rival) {
    const std::optional<Overlap> overlap = OverlapOf(rival, box);
    return (overlap ? overlap->iou() : 0) > limit;
  });
}

}  // namespace

absl::StatusOr<bool> KeptBoxes::KeepUnlessCovered(const float* corners,
                                                  float limit, Pacer& pacer) {
  const Box box = BoxBetween(corners);
  int64_t work = kFilingWork;
  const bool is_covered = IsCovered(box, limit, work);
  RETURN_IF_ERROR(pacer.Spend(work));
  if (is_covered) return false;
  all_.push_back(box);
  if (all_.size() < kLeastForGrid) return true;
  if (std::has_single_bit(all_.size())) {
    RETURN_IF_ERROR(LayOutGrid(pacer));
  } else {
    File(box);
  }
  return true;
}

std::optional<KeptBoxes::Cells> KeptBoxes::CellsOf(const Box& box) const {
  Cells cells;
  for (int axis = 0; axis < 2; ++axis) {
    if (cell_size_[axis] == 0) return std::nullopt;
    const double first = std::floor(Low(box, axis) / cell_size_[axis]);
    const double last = std::floor(High(box, axis) / cell_size_[axis]);
    const bool fits = first > -kGridReach && last < kGridReach &&
                      last - first < kMaxCellsAcross;  // NaN does not.
    if (!fits) return std::nullopt;
    cells.first[axis] = static_cast<int64_t>(first);
    cells.last[axis] = static_cast<int64_t>(last);
  }
  return cells;
}

bool KeptBoxes::IsCovered(const Box& box, float limit, int64_t& work) const {
  const auto is_covered_by = [&](const std::vector<Box>& rivals) {
    work += std::ssize(rivals);
    return IsCoveredBy(box, rivals, limit);
  };
  // Below a limit of zero, boxes that are apart cover each other too.
  const std::optional<Cells> cells = limit < 0 ? std::nullopt : CellsOf(box);
  if (!cells) return is_covered_by(all_);
  for (int64_t i = cells->first[0]; i <= cells->last[0]; ++i) {
    for (int64_t j = cells->first[1]; j <= cells->last[1]; ++j) {
      const auto cell = by_cell_.find(KeyOf(i, j));
      if (cell != by_cell_.end() && is_covered_by(cell->second)) return true;
    }
  }
  return is_covered_by(in_no_cell_);
}

void KeptBoxes::File(const Box& box) {
  const std::optional<Cells> cells = CellsOf(box);
  if (!cells) return in_no_cell_.push_back(box);
  for (int64_t i = cells->first[0]; i <= cells->last[0]; ++i) {
    for (int64_t j = cells->first[1]; j <= cells->last[1]; ++j)
      by_cell_[KeyOf(i, j)].push_back(box);
  }
}

// A cell is twice the median box.
absl::Status KeptBoxes::LayOutGrid(Pacer& pacer) {
  const size_t step = 1 + (all_.size() - 1) / kMaxSample;
  for (int axis = 0; axis < 2; ++axis) {
    std::vector<double> sides;
    for (size_t i = 0; i < all_.size(); i += step) {
      const double side = High(all_[i], axis) - Low(all_[i], axis);
      if (side > 0 && std::isfinite(side)) sides.push_back(side);
    }
    const auto middle = sides.begin() + std::ssize(sides) / 2;
    std::ranges::nth_element(sides, middle);
    cell_size_[axis] = sides.empty() ? 0 : 2 * *middle;
  }
  by_cell_.clear();
  in_no_cell_.clear();
  return pacer.ForEach(std::ssize(all_), kFilingWork,
                       [&](int64_t i) { File(all_[i]); });
}

}  // namespace inferry::reference
