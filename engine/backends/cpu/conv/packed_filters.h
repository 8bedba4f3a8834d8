// A convolution's filters in the layouts that oneDNN asks for.

#ifndef ENGINE_BACKENDS_CPU_CONV_PACKED_FILTERS_H_
#define ENGINE_BACKENDS_CPU_CONV_PACKED_FILTERS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/backends/cpu/onednn/onednn.h"
#include "engine/tensor/tensor.h"

namespace inferry::cpu {

// Equal blocks of output channels, each packed by itself. Thread-safe.
class PackedFilters {
 public:
  // Valid while the PackedFilters lives.
  struct View {
    const std::byte* block(int64_t index) const { return data + index * step; }

    const std::byte* data = nullptr;
    size_t step = 0;
  };

  // `plain` holds `block_count` blocks in `layout`. It is let go once they have
  // been packed, unless `keep_plain`.
  PackedFilters(Tensor plain, onednn::FilterLayout layout, int64_t block_count,
                bool keep_plain);

  // Packs on first use, from whatever layout is at hand.
  absl::StatusOr<View> In(const onednn::FilterLayout& layout);

  size_t bytes() const;

 private:
  struct Packing {
    onednn::FilterLayout layout;
    std::shared_ptr<const std::byte> data;
    size_t step;
  };

  const int64_t block_count_;
  const bool keep_plain_;
  mutable std::mutex mutex_;
  Packing source_;
  std::vector<Packing> packings_;
};

// Lets the nodes that use one constant share its packed forms. Thread-safe.
class FilterStore {
 public:
  // The filters that some kernel already holds for the same memory and blocks,
  // or else new ones. Sets `is_new` to tell which.
  std::shared_ptr<PackedFilters> Share(const Tensor& plain,
                                       const onednn::FilterLayout& layout,
                                       int64_t block_count, bool& is_new);

 private:
  struct Entry {
    onednn::FilterLayout layout;
    int64_t block_count;
    std::weak_ptr<PackedFilters> filters;
  };

  std::mutex mutex_;
  std::multimap<const std::byte*, Entry> entries_;
};

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_CONV_PACKED_FILTERS_H_
