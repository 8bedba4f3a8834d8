#include "engine/vision/polygons.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

namespace inferry {
namespace {

double Turn(Point a, Point b, Point c) {
  return (double{b.x} - a.x) * (c.y - a.y) - (double{b.y} - a.y) * (c.x - a.x);
}

std::vector<Point> ConvexHull(std::vector<Point> points) {
  std::ranges::sort(points, {}, [](Point p) { return std::pair(p.x, p.y); });
  std::vector<Point> hull;
  for (int half = 0; half < 2; ++half) {
    const size_t start = hull.size();
    for (const Point next : points) {
      while (hull.size() >= start + 2 &&
             Turn(hull[hull.size() - 2], hull.back(), next) <= 0)
        hull.pop_back();
      hull.push_back(next);
    }
    if (hull.size() > 1) hull.pop_back();  // The other half starts there.
    std::ranges::reverse(points);
  }
  return hull;
}

}  // namespace

float Distance(Point a, Point b) { return std::hypot(a.x - b.x, a.y - b.y); }

// One of its sides lies along an edge of the hull.
Quadrilateral LeastRectangle(std::vector<Point> points) {
  const std::vector<Point> hull = ConvexHull(std::move(points));
  Quadrilateral best = {hull[0], hull[0], hull[0], hull[0]};
  double least_area = INFINITY;
  for (size_t i = 0; i < hull.size(); ++i) {
    const Point from = hull[i];
    const Point to = hull[(i + 1) % hull.size()];
    const double dx = to.x - from.x;
    const double dy = to.y - from.y;
    const double squared = dx * dx + dy * dy;
    if (squared == 0) continue;
    // In lengths of the edge.
    double back = 0;
    double forth = 0;
    double across = 0;
    for (const Point point : hull) {
      const double along =
          ((point.x - from.x) * dx + (point.y - from.y) * dy) / squared;
      back = std::min(back, along);
      forth = std::max(forth, along);
      across = std::max(across, Turn(from, to, point) / squared);
    }
    const double area = (forth - back) * across * squared;
    if (area >= least_area) continue;
    least_area = area;
    const auto at = [&](double u, double v) {
      return Point{static_cast<float>(from.x + u * dx - v * dy),
                   static_cast<float>(from.y + u * dy + v * dx)};
    };
    best = {at(back, 0), at(forth, 0), at(forth, across), at(back, across)};
  }
  return FromTopLeft(best);
}

Quadrilateral FromTopLeft(Quadrilateral corners) {
  std::ranges::sort(corners, {}, [](Point p) { return std::pair(p.x, p.y); });
  if (corners[0].y > corners[1].y) std::swap(corners[0], corners[1]);
  if (corners[2].y > corners[3].y) std::swap(corners[2], corners[3]);
  return {corners[0], corners[2], corners[3], corners[1]};
}

std::vector<Point> Grown(Quadrilateral corners, double distance) {
  using std::numbers::pi;
  // Without it, a whole number that was computed a hair too low would lose 1.
  constexpr float kHair = 1e-3;
  for (Point& corner : corners)
    corner = {std::trunc(corner.x + kHair), std::trunc(corner.y + kHair)};
  if (distance <= 0) return {corners.begin(), corners.end()};
  // An arc's chords stray from it by a quarter of a pixel at most.
  const double tolerance = std::min(distance, 1.0) / 4;
  const double step =
      2 * pi /
      std::min(pi / std::acos(1 - tolerance / distance), distance * pi);
  const auto outward = [&](size_t edge) {
    const Point from = corners[edge % 4];
    const Point to = corners[(edge + 1) % 4];
    return std::atan2(double{from.x} - to.x, double{to.y} - from.y);
  };
  std::vector<Point> outline;
  for (size_t i = 0; i < corners.size(); ++i) {
    const auto add = [&](double angle) {
      outline.push_back({static_cast<float>(std::round(
                             corners[i].x + distance * std::cos(angle))),
                         static_cast<float>(std::round(
                             corners[i].y + distance * std::sin(angle)))});
    };
    const double first = outward(i + 3);
    const double arc = std::abs(std::remainder(outward(i) - first, 2 * pi));
    const int chords = std::max(static_cast<int>(std::round(arc / step)), 1);
    for (int chord = 0; chord < chords; ++chord) add(first + chord * step);
    add(outward(i));
  }
  return outline;
}

}  // namespace inferry
