// Samples 2-D maps at a grid's points, from the nearest pixel or the nearest
// four.

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/simd/simd.h"
#include "engine/backends/cpu/tasks.h"

namespace inferry::cpu {
namespace {

// Up to so many channels, a vector loop is not worth calling.
constexpr int64_t kFewChannels = 4;

// From -1 and 1 to the pixels of one axis. It works in f64, since a rounding
// could pick another pixel.
class GridAxis {
 public:
  struct Taps {
    int count = 0;
    std::array<simd::Term, 2> terms;
  };

  GridAxis(const op::GridSample& op, int64_t size, int64_t stride)
      : outside_(op.outside),
        is_nearest_(op.interpolation == Interpolation::kNearest),
        size_(size),
        stride_(stride),
        low_(op.align_corners ? 0 : -0.5),
        span_(static_cast<double>(op.align_corners ? size - 1 : size)) {}

  // Those that are inside the map.
  Taps At(double point) const {
    const auto size = static_cast<double>(size_);
    double pixel = (point + 1) / 2 * span_ + low_;
    const bool is_inside = pixel >= low_ && pixel <= low_ + span_;
    if (outside_ == PadMode::kReflect && span_ > 0 && !is_inside)
      pixel = low_ + std::abs(std::remainder(pixel - low_, 2 * span_));
    if (outside_ != PadMode::kConstant)
      pixel = std::min(std::max(pixel, 0.0), size - 1);
    if (is_nearest_) pixel = std::nearbyint(pixel);
    Taps taps;
    const bool is_near = pixel >= -1 && pixel < size;  // NaN is not.
    if (!is_near) return taps;
    const int64_t first = pixel < 0 ? -1 : static_cast<int64_t>(pixel);
    const double share = pixel - static_cast<double>(first);
    if (first >= 0)
      taps.terms[taps.count++] = {first * stride_,
                                  static_cast<float>(1 - share)};
    if (!is_nearest_ && first + 1 < size_) {
      taps.terms[taps.count++] = {(first + 1) * stride_,
                                  static_cast<float>(share)};
    }
    return taps;
  }

 private:
  PadMode outside_;
  bool is_nearest_;
  int64_t size_;
  int64_t stride_;
  double low_;
  double span_;
};

class GridSampler {
 public:
  explicit GridSampler(const BindArgs& args)
      : maps_(args.inputs[0].shape),
        channels_(maps_[3]),
        points_(Product(args.outputs[0].shape, 1, 3)),
        down_(std::get<op::GridSample>(args.op), maps_[1],
              maps_[2] * channels_),
        across_(std::get<op::GridSample>(args.op), maps_[2], channels_) {}

  absl::Status operator()(const RunArgs& run) const {
    constexpr int64_t kPointCost = 16;
    return RunRanges(run, maps_[0] * points_, kPointCost + channels_,
                     [&](int64_t i, int64_t end) {
                       for (int64_t map = i / points_; i < end; ++map) {
                         const float* x = run.inputs[0].host<float>() +
                                          map * Product(maps_, 1, 4);
                         for (; i < std::min(end, (map + 1) * points_); ++i) {
                           Sample(x, run.inputs[1].host<float>() + 2 * i,
                                  run.outputs[0].host<float>() + i * channels_);
                         }
                       }
                       return absl::OkStatus();
                     });
  }

 private:
  void Sample(const float* x, const float* point, float* y) const {
    const GridAxis::Taps rows = down_.At(point[1]);
    const GridAxis::Taps columns = across_.At(point[0]);
    std::array<simd::Term, 4> pixels;
    size_t count = 0;
    for (const simd::Term& a : std::span(rows.terms).first(rows.count)) {
      for (const simd::Term& b : std::span(columns.terms).first(columns.count))
        pixels[count++] = {a.offset + b.offset, a.weight * b.weight};
    }
    const std::span terms = std::span(pixels).first(count);
    if (channels_ > kFewChannels)
      return simd::WeightedSum(terms, x, y, channels_);
    for (int64_t c = 0; c < channels_; ++c) {
      float sum = 0;
      for (const simd::Term& term : terms)
        sum += term.weight * x[term.offset + c];
      y[c] = sum;
    }
  }

  Shape maps_;
  int64_t channels_;
  int64_t points_;  // Of one map.
  GridAxis down_;
  GridAxis across_;
};

}  // namespace

Prepared PrepareGridSample(const Graph& graph, const Node& node) {
  if (!IsAllF32(graph, node) || graph.type(node.inputs[0]).rank() != 4 ||
      node.as<op::GridSample>()->interpolation == Interpolation::kCubic) {
    return std::nullopt;
  }
  return Kernel{[](const BindArgs& args) -> absl::StatusOr<Launch> {
    return Launch{GridSampler(args), sizeof(GridSampler)};
  }};
}

}  // namespace inferry::cpu
