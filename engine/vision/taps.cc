#include "engine/vision/taps.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace inferry {
namespace {

double Triangle(double x) { return std::max(0.0, 1 - x); }

// Keys' cubic with a = -0.5.
double Cubic(double x) {
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

double Sinc(double x) {
  return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
}

double Lanczos(double x) { return x < 3 ? Sinc(x) * Sinc(x / 3) : 0; }

struct Kernel {
  double (*weight_at_distance)(double);
  double radius;
};

Kernel KernelOf(Filter filter) {
  if (filter == Filter::kBicubic) return {Cubic, 2};
  if (filter == Filter::kLanczos) return {Lanczos, 3};
  return {Triangle, 1};
}

}  // namespace

Taps::Taps(Filter filter, int from, Extent extent, int to, int begin,
           int count) {
  const double scale = extent.length / to;
  if (filter == Filter::kNearest) {
    // Pillow adds up its steps, and their rounding decides ties.
    double centre = extent.begin + scale / 2;
    for (int i = 0; i < begin + count; ++i, centre += scale) {
      if (i < begin) continue;
      Add(std::min(static_cast<int>(centre), from - 1), std::array{1.0},
          kPillowBits);
    }
    return;
  }
  for (int i = begin; i < begin + count; ++i) {
    const double centre = extent.begin + (i + 0.5) * scale;
    if (filter == Filter::kPlainBilinear) {
      AddPlainBilinear(from, centre);
    } else if (from == to && extent.length == to) {
      Add(i, std::array{1.0}, kPillowBits);
    } else {
      AddAveraging(filter, from, scale, centre);
    }
  }
}

Taps Taps::Mirrored(int from) const {
  Taps mirrored;
  mirrored.most_weights_ = most_weights_;
  mirrored.weights_.assign(weights_.rbegin(), weights_.rend());
  for (int i = size() - 1; i >= 0; --i) {
    mirrored.firsts_.push_back(from - end(i));
    mirrored.starts_.push_back(weights_.size() - starts_[i]);
  }
  return mirrored;
}

void Taps::Add(int first, std::span<const double> weights, int bits) {
  firsts_.push_back(first);
  most_weights_ = std::max(most_weights_, static_cast<int>(weights.size()));
  for (const double weight : weights) {
    weights_.push_back(static_cast<int32_t>(std::lround(weight * (1 << bits))));
  }
  starts_.push_back(weights_.size());
}

// In a reduction the kernel widens, so that every input pixel counts.
void Taps::AddAveraging(Filter filter, int from, double scale, double centre) {
  const Kernel kernel = KernelOf(filter);
  const double width = std::max(scale, 1.0);
  const auto nearest_edge = [&](double x) {
    return std::clamp(static_cast<int>(std::lround(x)), 0, from);
  };
  const int first = nearest_edge(centre - kernel.radius * width);
  std::vector<double> weights(nearest_edge(centre + kernel.radius * width) -
                              first);
  double sum = 0;
  for (int k = 0; k < std::ssize(weights); ++k) {
    weights[k] =
        kernel.weight_at_distance(std::abs(first + k + 0.5 - centre) / width);
    sum += weights[k];
  }
  for (double& weight : weights) weight /= sum;
  Add(first, weights, kPillowBits);
}

void Taps::AddPlainBilinear(int from, double centre) {
  const double position = std::clamp(centre - 0.5, 0.0, from - 1.0);
  const int first = static_cast<int>(position);
  const std::array weights = {1 - (position - first), position - first};
  Add(first, std::span(weights).first(first + 1 < from ? 2 : 1), kOpenCvBits);
}

}  // namespace inferry
