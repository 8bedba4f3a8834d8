// Averages over the bins of boxes, a box to a task. Bilinear samples on a grid
// separate by axis, so each bin is a weighted sum of few whole pixels.

#include <algorithm>
#include <cmath>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/simd/simd.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// A box from a request must not buy unbounded work.
constexpr double kMaxSamplesPerBin = 1 << 16;

using Terms = std::vector<simd::Term>;

// One axis of one box.
class BoxAxis {
 public:
  BoxAxis(const op::RoiAlign& op, double from, double to, int64_t bins)
      : start_(from * op.scale - (op.half_pixel ? 0.5 : 0)) {
    const double length = (to - from) * op.scale;
    bin_size_ = (op.half_pixel ? length : std::max(length, 1.0)) / bins;
    samples_ =
        op.samples > 0 ? op.samples : std::max(std::ceil(bin_size_), 0.0);
  }

  double samples() const { return samples_; }

  // Each pixel's share in `bin`, on an axis of `extent` pixels `stride` apart.
  void Weigh(int64_t bin, int64_t extent, int64_t stride, Terms& terms) const {
    terms.clear();
    const auto add = [&](int64_t pixel, double share) {
      // Samples come in order, so an equal pixel is among the last two.
      for (size_t back = 1; back <= std::min<size_t>(terms.size(), 2); ++back) {
        simd::Term& term = terms[terms.size() - back];
        if (term.offset != pixel * stride) continue;
        term.weight += share / samples_;
        return;
      }
      terms.push_back({pixel * stride, static_cast<float>(share / samples_)});
    };
    for (int i = 0; i < samples_ && extent > 0; ++i) {
      const double point = start_ + bin_size_ * (bin + (i + 0.5) / samples_);
      const bool is_near = point >= -1 && point <= extent;  // NaN is not.
      if (!is_near) continue;
      const double inside = std::clamp<double>(point, 0, extent - 1);
      const auto pixel = static_cast<int64_t>(inside);
      add(pixel, 1 - (inside - pixel));
      if (pixel + 1 < extent) add(pixel + 1, inside - pixel);
    }
  }

 private:
  double start_;
  double bin_size_;
  double samples_;
};

absl::Status AlignBox(const op::RoiAlign& op, const Shape& maps, int64_t index,
                      const RunArgs& run) {
  const float* box = run.inputs[1].host<float>() + 4 * index;
  const int64_t picture = run.inputs[2].host<int64_t>()[index];
  if (picture < 0 || picture >= maps[0]) {
    return Invalid("a box names picture ", picture, " of ", maps[0]);
  }
  const BoxAxis across(op, box[0], box[2], op.width);
  const BoxAxis down(op, box[1], box[3], op.height);
  if (!((down.samples() + 1) * (across.samples() + 1) <= kMaxSamplesPerBin)) {
    return Invalid("a box needs more than ", kMaxSamplesPerBin,
                   " samples a bin");
  }
  const int64_t channels = maps[3];
  const float* x = run.inputs[0].host<float>() + picture * Product(maps, 1, 4);
  float* y =
      run.outputs[0].host<float>() + index * op.height * op.width * channels;
  Terms rows;
  Terms columns;
  Terms pixels;
  Pacer pacer;
  for (int64_t i = 0; i < op.height; ++i) {
    down.Weigh(i, maps[1], maps[2] * channels, rows);
    for (int64_t j = 0; j < op.width; ++j, y += channels) {
      across.Weigh(j, maps[2], channels, columns);
      pixels.clear();
      for (const simd::Term& a : rows) {
        for (const simd::Term& b : columns) {
          pixels.push_back({a.offset + b.offset, a.weight * b.weight});
        }
      }
      simd::WeightedSum(pixels, x, y, channels);
      RETURN_IF_ERROR(
          pacer.Spend(static_cast<int64_t>(across.samples()) +
                      (std::ssize(pixels) + 1) * CeilDiv(channels, 4)));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Launch> BindRoiAlign(const BindArgs& args) {
  return Launch{[op = std::get<op::RoiAlign>(args.op),
                 maps = args.inputs[0].shape,
                 boxes = args.outputs[0].shape[0]](const RunArgs& run) {
    return RunTasks(run, boxes, [&](int64_t index) {
      return AlignBox(op, maps, index, run);
    });
  }};
}

}  // namespace

Prepared PrepareRoiAlign(const Graph& graph, const Node& node) {
  if (node.as<op::RoiAlign>()->largest ||
      graph.type(node.inputs[0]).dtype != DType::kF32 ||
      graph.type(node.inputs[1]).dtype != DType::kF32) {
    return std::nullopt;
  }
  return Kernel{BindRoiAlign};
}

}  // namespace inferry::cpu
