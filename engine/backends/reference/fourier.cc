#include <algorithm>
#include <bit>
#include <complex>
#include <limits>
#include <numbers>

#include "engine/backends/reference/operations.h"
#include "engine/tensor/convert.h"

namespace inferry::reference {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

// exp(-2 pi i * part / whole)
Complex Root(uint64_t part, uint64_t whole) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(part) /
                             static_cast<double>(whole));
}

// `x` is real but for rounding. Exported graphs take an angle of pi only where
// the imaginary part is above 0, while the libraries that they were trained in
// take it at 0 too. So a negative number's rounding is put on that side.
Complex OnRealAxis(Complex x) {
  return {x.real(),
          std::max(0.0, -x.real()) * std::numeric_limits<double>::epsilon()};
}

// Transforms signals of one length. A length that is no power of two goes by
// Bluestein's identity, as a convolution with a chirp.
class Transform {
 public:
  explicit Transform(size_t length)
      : size_(std::has_single_bit(length) ? length
                                          : std::bit_ceil(2 * length - 1)) {
    for (size_t i = 0; i < size_ / 2; ++i) roots_.push_back(Root(i, size_));
    if (size_ == length) return;
    filter_.resize(size_);
    for (size_t i = 0; i < length; ++i) {
      chirp_.push_back(Root(i * i % (2 * length), 2 * length));
      filter_[i] = filter_[(size_ - i) % size_] = std::conj(chirp_[i]);
    }
    ByHalves(filter_);
  }

  void operator()(Signal& x) const {
    if (chirp_.empty()) return ByHalves(x);
    const bool is_real =
        std::ranges::all_of(x, [](Complex z) { return z.imag() == 0; });
    for (size_t i = 0; i < x.size(); ++i) x[i] *= chirp_[i];
    x.resize(size_);
    ByHalves(x);
    // Conjugating before and after inverts the transform.
    for (size_t i = 0; i < size_; ++i) x[i] = std::conj(x[i] * filter_[i]);
    ByHalves(x);
    x.resize(chirp_.size());
    for (size_t i = 0; i < x.size(); ++i)
      x[i] = std::conj(x[i]) * chirp_[i] / static_cast<double>(size_);
    if (!is_real) return;
    x[0] = OnRealAxis(x[0]);
    if (x.size() % 2 == 0) x[x.size() / 2] = OnRealAxis(x[x.size() / 2]);
  }

 private:
  // Stockham's order, which needs no bit reversal.
  void ByHalves(Signal& x) const {
    const size_t half = size_ / 2;
    Signal y(size_);
    for (size_t stride = 1; stride < size_; stride *= 2) {
      for (size_t first = 0; first < half; first += stride) {
        for (size_t i = first; i < first + stride; ++i) {
          y[first + i] = x[i] + x[i + half];
          y[first + i + stride] = (x[i] - x[i + half]) * roots_[first];
        }
      }
      x.swap(y);
    }
  }

  size_t size_;
  Signal roots_;
  Signal chirp_;
  Signal filter_;
};

}  // namespace

absl::Status Run(const op::Fourier& /*op*/, In in, Out out) {
  const size_t length = in[0].shape()[in[0].rank() - 2];
  const Transform transform(length);
  std::vector<double> values = ToVector<double>(in[0]);
  Signal signal(length);
  for (size_t first = 0; first < values.size(); first += 2 * length) {
    double* pairs = &values[first];
    for (size_t i = 0; i < length; ++i)
      signal[i] = {pairs[2 * i], pairs[2 * i + 1]};
    transform(signal);
    for (size_t i = 0; i < length; ++i) {
      pairs[2 * i] = signal[i].real();
      pairs[2 * i + 1] = signal[i].imag();
    }
  }
  Store<double>(values, out[0]);
  return absl::OkStatus();
}

}  // namespace inferry::reference
