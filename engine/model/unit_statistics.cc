#include "engine/model/unit_statistics.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace inferry {
namespace {

using Numbers = google::protobuf::RepeatedField<double>;

// No data set's deviation is so small, but the factors that OpenCV and Caffe
// multiply by, such as 1/255 and 0.017, are.
constexpr double kLargestFactor = 0.02;

bool AreFractions(const Numbers& mean) {
  return std::ranges::all_of(mean, [](double x) { return x >= 0 && x < 1; }) &&
         std::ranges::any_of(mean, [](double x) { return x > 0; });
}

template <typename Change>
std::string ListOf(const Numbers& numbers, const Change& change) {
  return absl::StrCat("[",
                      absl::StrJoin(numbers, ", ",
                                    [&](std::string* out, double x) {
                                      absl::StrAppend(out, change(x));
                                    }),
                      "]");
}

}  // namespace

std::string RefusalOfUnitStatistics(const config::Image& stated,
                                    const config::Image& in_force) {
  const bool has_small_std =
      std::ranges::any_of(stated.std(), [](double x) { return x < 1; });
  if (in_force.mean_std_as_given() ||
      (!has_small_std && !AreFractions(stated.mean()))) {
    return "";
  }
  const bool has_small_mean = AreFractions(in_force.mean());
  const auto as_it_is = [](double x) { return x; };
  const auto meant_mean = [&](double x) {
    return has_small_mean ? x * UINT8_MAX : x;
  };
  const auto meant_std = [](double x) {
    if (x < kLargestFactor) return 1 / x;
    return x <= 1 ? x * UINT8_MAX : x;
  };
  return absl::StrCat(
      "image.mean is ", ListOf(in_force.mean(), as_it_is), " and image.std is ",
      ListOf(in_force.std(), as_it_is),
      ", but a picture becomes (value - mean) / std for values of 0..255, not "
      "0..1. Write \"mean\": ",
      ListOf(in_force.mean(), meant_mean),
      ", \"std\": ", ListOf(in_force.std(), meant_std),
      " in inferry.json, or add \"mean_std_as_given\": true beside them if "
      "they are meant for 0..255");
}

}  // namespace inferry
