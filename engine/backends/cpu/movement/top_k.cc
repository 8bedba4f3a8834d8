// Ranks lines as whole numbers: an element's key in the upper half, and its
// index in the lower, which settles ties.

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <numeric>
#include <span>
#include <utility>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/backends/partial_sort.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// A heap is faster for fewer results than this, or for this share of a line.
constexpr int64_t kMinRadixResults = 128;
constexpr int64_t kMaxHeapShare = 32;
constexpr int64_t kLinesAtOnce = 256;

// In ascending order, with NaN above every number and both zeros equal.
uint32_t KeyOf(float value) {
  // With no branch, since signs are hard to predict.
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t size = bits & ~(1U << 31);
  const uint32_t sign = -(bits >> 31);
  const uint32_t nan = size > 0x7f800000 ? ~0U : 0;
  return ((1U << 31) + ((size ^ sign) - sign)) | nan;
}
uint32_t KeyOf(uint8_t value) { return value; }

// Sorts by the upper halves, a byte at a time, and returns where the result is.
absl::StatusOr<std::span<uint64_t>> RadixSort(std::span<uint64_t> items,
                                              std::span<uint64_t> spare,
                                              Pacer& pacer) {
  for (int shift = 32; shift < 64; shift += 8) {
    std::array<uint32_t, 256> places = {};
    RETURN_IF_ERROR(pacer.ForEach(std::ssize(items), 2, [&](int64_t i) {
      ++places[items[i] >> shift & 255];
    }));
    std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
    RETURN_IF_ERROR(pacer.ForEach(std::ssize(items), 4, [&](int64_t i) {
      spare[places[items[i] >> shift & 255]++] = items[i];
    }));
    std::swap(items, spare);
  }
  return items;
}

template <typename T>
absl::StatusOr<Launch> BindTopK(const BindArgs& args) {
  const int64_t length = args.inputs[0].shape.back();
  const int64_t lines = ElementCount(args.inputs[0].shape) / length;
  const int64_t k = args.outputs[0].shape.back();
  const uint32_t reversal = std::get<op::TopK>(args.op).largest ? ~0U : 0;
  return Launch{[=](const RunArgs& run) {
    return RunRanges(
        run, lines, length, [&](int64_t begin, int64_t end) -> absl::Status {
          ASSIGN_OR_RETURN(std::byte* const scratch,
                           ThreadScratch(2 * length * sizeof(uint64_t)));
          const std::span space(reinterpret_cast<uint64_t*>(scratch),
                                2 * length);
          Pacer pacer;
          for (int64_t line = begin; line < end; ++line) {
            const T* x = run.inputs[0].host<T>() + line * length;
            std::span<uint64_t> items = space.first(length);
            RETURN_IF_ERROR(pacer.ForEach(length, 2, [&](int64_t i) {
              items[i] = uint64_t{KeyOf(x[i]) ^ reversal} << 32 | i;
            }));
            if (k < std::max(kMinRadixResults, length / kMaxHeapShare)) {
              RETURN_IF_ERROR(PartialSort(items, k, std::less(), pacer));
            } else {
              ASSIGN_OR_RETURN(items,
                               RadixSort(items, space.last(length), pacer));
            }
            RETURN_IF_ERROR(pacer.ForEach(k, 8, [&](int64_t i) {
              const auto index = static_cast<uint32_t>(items[i]);
              run.outputs[0].host<T>()[line * k + i] = x[index];
              run.outputs[1].host<int64_t>()[line * k + i] = index;
            }));
          }
          return absl::OkStatus();
        });
  }};
}

// The best of `length` elements that lie `step` apart, for each of `count`
// lines. Those are neighbours, or with a step of 1 follow one another.
template <typename T>
absl::Status FindBest(const T* x, int64_t count, int64_t length, int64_t step,
                      uint32_t reversal, T* values, int64_t* indices) {
  const int64_t spacing = step == 1 ? length : 1;
  std::array<uint32_t, kLinesAtOnce> keys = {};
  std::array<uint32_t, kLinesAtOnce> best = {};
  Pacer pacer;
  RETURN_IF_ERROR(pacer.ForEach(length, count, [&](int64_t k) {
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t key = KeyOf(x[k * step + i * spacing]) ^ reversal;
      best[i] = key > keys[i] ? k : best[i];
      keys[i] = std::max(key, keys[i]);
    }
  }));
  for (int64_t i = 0; i < count; ++i) {
    values[i] = x[best[i] * step + i * spacing];
    indices[i] = best[i];
  }
  return absl::OkStatus();
}

// ArgMax and ArgMin, along any axis.
template <typename T>
absl::StatusOr<Launch> BindTopOne(const BindArgs& args) {
  const auto& op = std::get<op::TopK>(args.op);
  const Shape& shape = args.inputs[0].shape;
  const int64_t length = shape[op.axis];
  const int64_t step = Product(shape, op.axis + 1, shape.size());
  const int64_t lines = ElementCount(shape) / length;
  const int64_t neighbours = step == 1 ? lines : step;
  const uint32_t reversal = op.largest ? 0 : ~0U;
  return Launch{[=](const RunArgs& run) {
    return RunRanges(
        run, lines, length, [&](int64_t line, int64_t end) -> absl::Status {
          while (line < end) {
            const int64_t count = std::min(
                {end - line, neighbours - line % neighbours, kLinesAtOnce});
            const int64_t first = line / step * step * length + line % step;
            RETURN_IF_ERROR(FindBest(run.inputs[0].host<T>() + first, count,
                                     length, step, reversal,
                                     run.outputs[0].host<T>() + line,
                                     run.outputs[1].host<int64_t>() + line));
            line += count;
          }
          return absl::OkStatus();
        });
  }};
}

}  // namespace

Prepared PrepareTopK(const Graph& graph, const Node& node) {
  const Type& x = graph.type(node.inputs[0]);
  const op::TopK& op = *node.as<op::TopK>();
  const bool is_f32 = x.dtype == DType::kF32;
  if (!is_f32 && x.dtype != DType::kU8 && x.dtype != DType::kBool)
    return std::nullopt;
  if (op.k == 1)
    return Kernel{is_f32 ? BindTopOne<float> : BindTopOne<uint8_t>};
  if (op.axis != x.rank() - 1) return std::nullopt;
  return Kernel{is_f32 ? BindTopK<float> : BindTopK<uint8_t>};
}

}  // namespace inferry::cpu
