// Fourier transforms of many short signals, such as the frames of a
// spectrogram. They go side by side through the vector lanes, in f64.

#include <algorithm>
#include <bit>
#include <complex>
#include <limits>
#include <numbers>
#include <utility>
#include <vector>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/simd/doubles.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

using simd::Samples;

// A task has no checkpoint, and holds two copies of its signals.
constexpr int64_t kMaxLength = 1 << 14;

// Empty unless they make up `length`.
std::vector<int> RadicesOf(int64_t length) {
  std::vector<int> radices;
  for (const int radix : simd::kFourierRadices) {
    for (; length > 1 && length % radix == 0; length /= radix)
      radices.push_back(radix);
  }
  return length == 1 ? radices : std::vector<int>();
}

class Fourier {
 public:
  explicit Fourier(int64_t length)
      : length_(length), radices_(RadicesOf(length)) {
    for (int64_t k = 0; k < length; ++k) {
      roots_.push_back(
          std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k) /
                              static_cast<double>(length)));
    }
  }

  template <typename T>
  absl::Status Run(int64_t signals, const RunArgs& run) const {
    return RunRanges(
        run, CeilDiv(signals, Samples::kSignals), length_ * Samples::kSignals,
        [&](int64_t begin, int64_t end) {
          ASSIGN_OR_RETURN(std::byte* const scratch,
                           ThreadScratch(2 * length_ * sizeof(Samples)));
          for (int64_t i = begin * Samples::kSignals;
               i < end * Samples::kSignals; i += Samples::kSignals) {
            Transform(run.inputs[0].host<T>() + 2 * length_ * i,
                      std::min<int64_t>(signals - i, Samples::kSignals),
                      reinterpret_cast<Samples*>(scratch),
                      run.outputs[0].host<T>() + 2 * length_ * i);
          }
          return absl::OkStatus();
        });
  }

 private:
  template <typename T>
  void Transform(const T* x, int64_t signals, Samples* samples, T* y) const {
    if (signals < Samples::kSignals) std::fill_n(samples, length_, Samples{});
    std::array<bool, Samples::kSignals> is_complex = {};
    for (int64_t k = 0; k < length_; ++k) {
      for (int64_t s = 0; s < signals; ++s) {
        const T* pair = x + 2 * (s * length_ + k);
        samples[k].real[s] = pair[0];
        samples[k].imaginary[s] = pair[1];
        is_complex[s] |= pair[1] != 0;
      }
    }
    Samples* spare = samples + length_;
    int64_t stride = 1;
    for (const int radix : radices_) {
      simd::Transform({radix, length_, stride, roots_.data(), samples, spare});
      std::swap(samples, spare);
      stride *= radix;
    }
    for (int64_t s = 0; s < signals; ++s) {
      if (is_complex[s]) continue;
      PutOnRealAxis(samples[0], s);
      if (length_ % 2 == 0) PutOnRealAxis(samples[length_ / 2], s);
    }
    for (int64_t k = 0; k < length_; ++k) {
      for (int64_t s = 0; s < signals; ++s) {
        T* pair = y + 2 * (s * length_ + k);
        pair[0] = static_cast<T>(samples[k].real[s]);
        pair[1] = static_cast<T>(samples[k].imaginary[s]);
      }
    }
  }

  // On the side of the axis that the reference back end takes, which decides
  // between angles of pi and -pi.
  void PutOnRealAxis(Samples& bin, int64_t signal) const {
    bin.imaginary[signal] = std::has_single_bit<uint64_t>(length_)
                                ? 0
                                : std::max(0.0, -bin.real[signal]) *
                                      std::numeric_limits<double>::epsilon();
  }

  int64_t length_;
  std::vector<int> radices_;
  std::vector<std::complex<double>> roots_;
};

}  // namespace

Prepared PrepareFourier(const Graph& graph, const Node& node) {
  const Type& type = graph.type(node.inputs[0]);
  const Dim& length = type.dims[type.rank() - 2];
  if (!IsAllF32OrF64(graph, node) || !length.is_constant() ||
      length.value() > kMaxLength || RadicesOf(length.value()).empty()) {
    return std::nullopt;
  }
  const auto fourier = std::make_shared<const Fourier>(length.value());
  const auto method =
      type.dtype == DType::kF32 ? &Fourier::Run<float> : &Fourier::Run<double>;
  return Kernel{[=](const BindArgs& args) -> absl::StatusOr<Launch> {
    const Shape& shape = args.outputs[0].shape;
    return Launch{
        [=, signals = Product(shape, 0, shape.size() - 2)](const RunArgs& run) {
          return (*fourier.*method)(signals, run);
        }};
  }};
}

}  // namespace inferry::cpu
