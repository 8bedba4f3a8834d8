#include <algorithm>
#include <bit>
#include <complex>
#include <limits>
#include <numbers>

#include "engine/backends/reference/operations.h"
#include "engine/backends/reference/values.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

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
  explicit Transform(int64_t length)
      : length_(length),
        size_(static_cast<int64_t>(
            std::has_single_bit<uint64_t>(length)
                ? length
                : std::bit_ceil<uint64_t>(2 * length - 1))) {}

  // Call it once, first.
  absl::Status MakeTables() {
    ASSIGN_OR_RETURN(x_, Filled<Complex>(size_));
    ASSIGN_OR_RETURN(spare_, Filled<Complex>(size_));
    roots_.reserve(size_ / 2);
    RETURN_IF_ERROR(
        Each(size_ / 2, [&](int64_t i) { roots_.push_back(Root(i, size_)); }));
    if (size_ == length_) return absl::OkStatus();
    ASSIGN_OR_RETURN(filter_, Filled<Complex>(size_));
    chirp_.reserve(length_);
    RETURN_IF_ERROR(Each(length_, [&](int64_t i) {
      chirp_.push_back(Root(i * i % (2 * length_), 2 * length_));
      filter_[i] = filter_[(size_ - i) % size_] = std::conj(chirp_[i]);
    }));
    return ByHalves(filter_);
  }

  // In place, on real and imaginary parts in turn.
  absl::Status Apply(double* pairs) {
    bool is_real = true;
    RETURN_IF_ERROR(Each(length_, [&](int64_t i) {
      x_[i] = {pairs[2 * i], pairs[2 * i + 1]};
      is_real &= x_[i].imag() == 0;
    }));
    RETURN_IF_ERROR(chirp_.empty() ? ByHalves(x_) : ByChirp(is_real));
    return Each(length_, [&](int64_t i) {
      pairs[2 * i] = x_[i].real();
      pairs[2 * i + 1] = x_[i].imag();
    });
  }

 private:
  template <typename Body>
  absl::Status Each(int64_t count, const Body& body) {
    return pacer_.ForEach(count, kElementWork, body);
  }

  absl::Status ByChirp(bool is_real) {
    RETURN_IF_ERROR(Each(size_, [&](int64_t i) {
      x_[i] = i < length_ ? x_[i] * chirp_[i] : Complex();
    }));
    RETURN_IF_ERROR(ByHalves(x_));
    // Conjugating before and after inverts the transform.
    RETURN_IF_ERROR(
        Each(size_, [&](int64_t i) { x_[i] = std::conj(x_[i] * filter_[i]); }));
    RETURN_IF_ERROR(ByHalves(x_));
    RETURN_IF_ERROR(Each(length_, [&](int64_t i) {
      x_[i] = std::conj(x_[i]) * chirp_[i] / static_cast<double>(size_);
    }));
    if (!is_real) return absl::OkStatus();
    x_[0] = OnRealAxis(x_[0]);
    if (length_ % 2 == 0) x_[length_ / 2] = OnRealAxis(x_[length_ / 2]);
    return absl::OkStatus();
  }

  // From `x` into spare_, for the pairs [begin, end).
  void Butterflies(const Complex* x, int64_t stride, int64_t begin,
                   int64_t end) {
    const int64_t half = size_ / 2;
    Complex* const y = spare_.data();
    for (int64_t first = begin & -stride; first < end; first += stride) {
      const int64_t last = std::min(first + stride, end);
      for (int64_t i = std::max(first, begin); i < last; ++i) {
        y[first + i] = x[i] + x[i + half];
        y[first + i + stride] = (x[i] - x[i + half]) * roots_[first];
      }
    }
  }

  // Stockham's order, which needs no bit reversal.
  absl::Status ByHalves(Signal& signal) {
    const int64_t half = size_ / 2;
    for (int64_t stride = 1; stride < size_; stride *= 2) {
      RETURN_IF_ERROR(
          pacer_.ForRanges(half, kElementWork, [&](int64_t begin, int64_t end) {
            Butterflies(signal.data(), stride, begin, end);
          }));
      signal.swap(spare_);
    }
    return absl::OkStatus();
  }

  const int64_t length_;
  const int64_t size_;
  Signal roots_;
  Signal chirp_;
  Signal filter_;
  Signal x_;
  Signal spare_;
  Pacer pacer_;
};

}  // namespace

absl::Status Run(const op::Fourier& /*op*/, In in, Out out) {
  const int64_t length = in[0].shape()[in[0].rank() - 2];
  Transform transform(length);
  RETURN_IF_ERROR(transform.MakeTables());
  ASSIGN_OR_RETURN(std::vector<double> values, Load<double>(in[0]));
  for (size_t first = 0; first < values.size(); first += 2 * length)
    RETURN_IF_ERROR(transform.Apply(&values[first]));
  return Save(values, out[0]);
}

}  // namespace inferry::reference
