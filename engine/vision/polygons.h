// Convex shapes in a picture, whose y axis points down. Thread-safe.

#ifndef ENGINE_VISION_POLYGONS_H_
#define ENGINE_VISION_POLYGONS_H_

#include <vector>

#include "engine/vision/geometry.h"

namespace inferry {

float Distance(Point a, Point b);

// The rectangle of least area around `points`, in the order of FromTopLeft.
// There is at least one point.
Quadrilateral LeastRectangle(std::vector<Point> points);

// Top left, top right, bottom right, bottom left. The left two are those of
// least x.
Quadrilateral FromTopLeft(Quadrilateral corners);

// Points on the outline of `corners`, which go clockwise, grown by `distance`
// with round corners. They are whole numbers, and so are the corners that it
// starts from: the Clipper library works so, and OCR's crops depend on it.
std::vector<Point> Grown(Quadrilateral corners, double distance);

}  // namespace inferry

#endif  // ENGINE_VISION_POLYGONS_H_
