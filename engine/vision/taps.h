// The weights that resample one axis of a picture. Thread-safe.

#ifndef ENGINE_VISION_TAPS_H_
#define ENGINE_VISION_TAPS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "engine/model/specs.h"
#include "engine/vision/picture.h"

namespace inferry {

// Pillow's and OpenCV's weights are fixed-point numbers with this many bits
// after the point. Using the same gives the same pixels.
inline constexpr int kPillowBits = 22;
inline constexpr int kOpenCvBits = 11;

// Output pixel i is the sum over k of weights(i)[k] * input[first(i) + k].
class Taps {
 public:
  // For `count` pixels from `begin` on, of an axis that has `from` pixels and
  // whose part `extent` is resized to `to` pixels.
  Taps(Filter filter, int from, Extent extent, int to, int begin, int count);

  int size() const { return static_cast<int>(firsts_.size()); }
  int first(int i) const { return firsts_[i]; }
  std::span<const int32_t> weights(int i) const {
    return {&weights_[starts_[i]], starts_[i + 1] - starts_[i]};
  }
  // One past the last input pixel. Neither it nor `first` ever falls.
  int end(int i) const {
    return first(i) + static_cast<int>(weights(i).size());
  }
  int most_weights() const { return most_weights_; }

  // The same, where input and output are both read from their other end.
  Taps Mirrored(int from) const;

 private:
  Taps() = default;

  void Add(int first, std::span<const double> weights, int bits);
  void AddAveraging(Filter filter, int from, double scale, double centre);
  void AddPlainBilinear(int from, double centre);

  std::vector<int> firsts_;
  std::vector<size_t> starts_ = {0};
  std::vector<int32_t> weights_;
  int most_weights_ = 0;
};

}  // namespace inferry

#endif  // ENGINE_VISION_TAPS_H_
