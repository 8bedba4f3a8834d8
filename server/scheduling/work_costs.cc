#include "server/scheduling/work_costs.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iterator>

#include "engine/tensor/shape.h"
#include "server/scheduling/latest_costs.h"

namespace inferry {
namespace {

// Of the mean's weight, at each batch.
constexpr double kKept = 0.85;
constexpr double kLargeMove = 0.25;
// A cost that is too high refuses the very jobs that would correct it, so one
// that has not been measured for this long gives way to a hopeful one.
constexpr std::chrono::seconds kStaleAfter(10);
// What such a measurement, or the one at load, may have been too high by.
constexpr double kDoubt = 2;
// So much of a row's cost is taken not to grow with its size.
constexpr double kFixedCost = 50e-6;

}  // namespace

void WorkCosts::Mean::Add(int64_t more_rows, double more_cost) {
  cost = cost * kKept + more_cost;
  rows = rows * kKept + static_cast<double>(more_rows);
}

double WorkCosts::Scaled(const BatchKey& key, Clock::time_point now,
                         double most) const {
  const auto ratio_to = [&](int64_t units) {
    return static_cast<double>(std::max<int64_t>(key.units, 1)) /
           static_cast<double>(std::max<int64_t>(units, 1));
  };
  const auto scaled = [&](double cost, int64_t units) {
    const double fixed = std::min(cost, kFixedCost);
    return fixed + (cost - fixed) * std::min(ratio_to(units), most);
  };
  if (shapes_.empty()) return scaled(load_cost_, load_units_);
  auto nearest = shapes_.lower_bound(key);
  if (nearest == shapes_.end() ||
      (nearest != shapes_.begin() && nearest->first != key &&
       ratio_to(std::prev(nearest)->first.units) <
           1 / ratio_to(nearest->first.units))) {
    --nearest;
  }
  const Shape& shape = nearest->second;
  return scaled(
      now - shape.last_run > kStaleAfter ? shape.least : shape.mean.OfRow(),
      nearest->first.units);
}

double WorkCosts::AtLeast(const BatchKey& key, int64_t rows,
                          int64_t rows_per_batch, Clock::time_point now) const {
  const int64_t batches = CeilDiv(rows, rows_per_batch);
  const auto found = shapes_.find(key);
  // The first run of a shape also plans it.
  if (found == shapes_.end() || found->second.turns < 2) {
    return key.units < load_units_
               ? 0
               : load_cost_ * static_cast<double>(batches) / kDoubt;
  }
  const Shape& shape = found->second;
  // Rows beyond those of the measured batch might have come for nothing.
  const double least = shape.least * static_cast<double>(std::min(
                                         rows, shape.rows_of_least * batches));
  return now - shape.last_run > kStaleAfter ? least / kDoubt : least;
}

bool WorkCosts::RecordStopped(const BatchKey& key, int64_t rows, double cost,
                              Clock::time_point now) {
  const double usual = Usual(key, now) * static_cast<double>(rows);
  return cost > usual && shapes_.contains(key) &&
         Record(key, rows, std::min(cost, kDoubt * usual), now);
}

bool WorkCosts::Record(const BatchKey& key, int64_t rows, double cost,
                       Clock::time_point now) {
  const double row = cost / static_cast<double>(rows);
  Shape& own = AmongBusiest(shapes_, key);
  if (own.turns++ == 1 || now - own.last_run > kStaleAfter) own.mean = {};
  own.mean.Add(rows, cost);
  own.last_run = now;
  if (row < own.least) {
    own.least = row;
    own.rows_of_least = rows;
  }
  const double usual = own.mean.OfRow();
  if (!shapes_.contains(cheapest_) || usual < Cheapest(now)) cheapest_ = key;
  if (std::abs(usual - own.announced) <= kLargeMove * usual) return false;
  own.announced = usual;
  return true;
}

}  // namespace inferry
