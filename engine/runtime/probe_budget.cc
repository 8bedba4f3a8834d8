#include "engine/runtime/probe_budget.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace inferry {
namespace {

struct Limits {
  double work;
  size_t bytes;
};

// A few seconds of one core, and about one.
constexpr Limits kAtRealSizes = {4e11, size_t{1} << 30};
constexpr Limits kAtMadeUpSizes = {6e10, size_t{256} << 20};

// Moving an element, or a tap outside a product, takes this many operations'
// time.
constexpr double kWorkPerElement = 8;

// How many operands go into each element of the result.
double TapsOf(const Op& op, std::span<const Shape> inputs,
              const Shape& output) {
  const auto count = [](const Shape& shape) {
    return std::max<double>(ElementCount(shape), 1);
  };
  if (const auto* levels = std::get_if<op::OnLevels>(&op)) {
    return std::holds_alternative<op::MatMul>(levels->inner)
               ? inputs[0].back()
               : TapsOf(InnerOf(*levels), inputs, output);
  }
  if (const auto* pool = std::get_if<op::Pool>(&op))
    return count(pool->window.size);
  if (const auto* survivors = std::get_if<op::Survivors>(&op))
    return std::min(survivors->most, output.back());
  if (IsAnyOf<op::RoiAlign, op::RoiPool>(op)) {
    // A box may be as large as the map.
    return std::max(4.0, count({inputs[0][1], inputs[0][2]}) /
                             count({output[1], output[2]}));
  }
  return IsAnyOf<op::Fourier, op::TopK>(op) ? std::log2(count(inputs[0])) : 1;
}

}  // namespace

void ProbeBudget::NoteSizesFromData() {
  if (!std::exchange(sizes_are_made_up_, true)) spent_ = 0;
}

absl::Status ProbeBudget::Admit(double work, size_t bytes) const {
  const Limits& limits = sizes_are_made_up_ ? kAtMadeUpSizes : kAtRealSizes;
  if (spent_ + work <= rows_ * limits.work && bytes <= rows_ * limits.bytes)
    return absl::OkStatus();
  return absl::DeadlineExceededError(
      "made-up inputs would take too much time or memory");
}

double WorkBesideProducts(const Op& op, std::span<const Shape> inputs,
                          const Shape& output) {
  if (IsAnyOf<op::Reshape>(op)) return 0;
  double elements = ElementCount(output) * TapsOf(op, inputs, output);
  // These read only what they give.
  if (!IsAnyOf<op::Gather, op::GatherElements, op::GatherNd, op::Slice>(op)) {
    for (const Shape& input : inputs) elements += ElementCount(input);
  }
  return kWorkPerElement * elements;
}

}  // namespace inferry
