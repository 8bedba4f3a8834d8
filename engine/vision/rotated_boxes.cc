#include "engine/vision/rotated_boxes.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/vision/nms.h"

namespace inferry {
namespace {

// The normal distribution with the mean and covariance of a box's pixels.
struct BoxGaussian {
  double x;
  double y;
  double xx;
  double yy;
  double xy;

  double determinant() const { return xx * yy - xy * xy; }
};

BoxGaussian GaussianOf(const RotatedBox& box) {
  const auto [left, top, right, bottom] = box.upright;
  const double along = std::pow(right - left, 2) / 12;
  const double across = std::pow(bottom - top, 2) / 12;
  const double cos = std::cos(box.angle);
  const double sin = std::sin(box.angle);
  return {(left + right) / 2, (top + bottom) / 2,
          along * cos * cos + across * sin * sin,
          along * sin * sin + across * cos * cos, (along - across) * cos * sin};
}

// Whether their Bhattacharyya distance is below `limit`.
bool AreWithin(const BoxGaussian& a, const BoxGaussian& b, double limit) {
  const BoxGaussian both = {a.x - b.x, a.y - b.y, a.xx + b.xx, a.yy + b.yy,
                            a.xy + b.xy};
  const double of_means =
      (both.yy * both.x * both.x + both.xx * both.y * both.y -
       2 * both.xy * both.x * both.y) /
      (4 * both.determinant());
  // The other term is never negative, and most pairs are far apart.
  return of_means < limit &&
         of_means +
                 std::log(both.determinant() /
                          (4 * std::sqrt(a.determinant() * b.determinant()))) /
                     2 <
             limit;
}

}  // namespace

Quadrilateral CornersOf(const RotatedBox& box) {
  const auto [left, top, right, bottom] = box.upright;
  const Point centre = {(left + right) / 2, (top + bottom) / 2};
  const float cos = std::cos(box.angle);
  const float sin = std::sin(box.angle);
  Quadrilateral corners = {
      {{right, bottom}, {right, top}, {left, top}, {left, bottom}}};
  for (Point& corner : corners) {
    const Point arm = {corner.x - centre.x, corner.y - centre.y};
    corner = {centre.x + arm.x * cos - arm.y * sin,
              centre.y + arm.x * sin + arm.y * cos};
  }
  return corners;
}

absl::StatusOr<std::vector<size_t>> SelectRotated(
    std::span<const RotatedBox> sorted, size_t top_k,
    std::optional<float> max_iou) {
  if (top_k == 0 || top_k > kMaxNmsResults) top_k = kMaxNmsResults;
  // ProbIoU is 1 - sqrt(1 - exp(-distance)).
  const double limit = -std::log1p(-std::pow(1.0 - max_iou.value_or(1), 2));
  std::unordered_map<int, std::vector<BoxGaussian>> better_by_class;
  std::vector<size_t> kept;
  Pacer pacer;
  for (size_t i = 0; i < sorted.size() && kept.size() < top_k; ++i) {
    std::vector<BoxGaussian>& better = better_by_class[sorted[i].class_id];
    const BoxGaussian own = GaussianOf(sorted[i]);
    const auto is_rival = [&](const BoxGaussian& other) {
      return AreWithin(own, other, limit);
    };
    if (!max_iou || std::ranges::none_of(better, is_rival)) kept.push_back(i);
    better.push_back(own);
    RETURN_IF_ERROR(pacer.Spend(std::ssize(better)));
  }
  return kept;
}

}  // namespace inferry
