#include "engine/backends/cpu/conv/packed_filters.h"

#include <optional>

#include "engine/backends/cpu/tasks.h"
#include "engine/base/status.h"

namespace inferry::cpu {

PackedFilters::PackedFilters(Tensor plain, onednn::FilterLayout layout,
                             int64_t block_count, bool keep_plain)
    : block_count_(block_count),
      keep_plain_(keep_plain),
      source_{std::move(layout), nullptr, plain.byte_size() / block_count} {
  const auto owner = std::make_shared<const Tensor>(std::move(plain));
  source_.data = {owner, owner->bytes()};
}

absl::StatusOr<PackedFilters::View> PackedFilters::In(
    const onednn::FilterLayout& layout) {
  const auto find = [&]() -> std::optional<View> {
    for (const Packing& packing : packings_) {
      if (packing.layout == layout)
        return View{packing.data.get(), packing.step};
    }
    return std::nullopt;
  };
  std::unique_lock lock(mutex_);
  if (const auto view = find()) return *view;
  // This may wait for memory that is held by a run that needs the lock.
  lock.unlock();
  const size_t step = AlignUp(layout.bytes());
  ASSIGN_OR_RETURN(const std::shared_ptr<std::byte> data,
                   AllocateAligned(step * block_count_));
  lock.lock();
  if (const auto view = find()) return *view;
  RETURN_IF_ERROR(layout.Convert(source_.layout, block_count_,
                                 source_.data.get(), source_.step, data.get(),
                                 step));
  packings_.push_back({layout, data, step});
  if (!keep_plain_) source_ = packings_.front();
  return View{data.get(), step};
}

size_t PackedFilters::bytes() const {
  const std::lock_guard lock(mutex_);
  size_t step = keep_plain_ ? source_.step : 0;
  for (const Packing& packing : packings_) step += packing.step;
  return step * block_count_;
}

std::shared_ptr<PackedFilters> FilterStore::Share(
    const Tensor& plain, const onednn::FilterLayout& layout,
    int64_t block_count, bool& is_new) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [](const auto& entry) {
    return entry.second.filters.expired();
  });
  const auto [begin, end] = entries_.equal_range(plain.bytes());
  for (auto it = begin; it != end; ++it) {
    const Entry& entry = it->second;
    is_new = entry.block_count != block_count || entry.layout != layout;
    if (auto filters = entry.filters.lock(); filters && !is_new) return filters;
  }
  is_new = true;
  // Keeping the plain form keeps its address from naming another constant.
  auto filters = std::make_shared<PackedFilters>(plain, layout, block_count,
                                                 /*keep_plain=*/true);
  entries_.emplace(plain.bytes(), Entry{layout, block_count, filters});
  return filters;
}

}  // namespace inferry::cpu
