// Ranks lines as whole numbers: an element's key in the upper half, and its
// index in the lower, which settles ties.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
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

// In ascending order, with NaN above every number and both zeros equal.
uint32_t KeyOf(float value) {
  if (std::isnan(value)) return ~0U;
  const auto bits = std::bit_cast<uint32_t>(value == 0 ? 0.0F : value);
  return value < 0 ? ~bits : bits | 1U << 31;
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

}  // namespace

Prepared PrepareTopK(const Graph& graph, const Node& node) {
  const Type& x = graph.type(node.inputs[0]);
  if (node.as<op::TopK>()->axis != x.rank() - 1) return std::nullopt;
  if (x.dtype == DType::kF32) return Kernel{BindTopK<float>};
  if (x.dtype == DType::kU8 || x.dtype == DType::kBool)
    return Kernel{BindTopK<uint8_t>};
  return std::nullopt;
}

}  // namespace inferry::cpu
