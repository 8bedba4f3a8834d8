// Many short lists in one buffer.

#ifndef ENGINE_BACKENDS_RAGGED_H_
#define ENGINE_BACKENDS_RAGGED_H_

#include <cstddef>
#include <span>
#include <vector>

namespace inferry {

// Thread-compatible.
template <typename T>
class Ragged {
 public:
  size_t size() const { return ends_.size(); }
  bool empty() const { return ends_.empty(); }
  size_t bytes() const {
    return items_.capacity() * sizeof(T) + ends_.capacity() * sizeof(size_t);
  }

  std::span<const T> operator[](size_t list) const {
    const size_t begin = list == 0 ? 0 : ends_[list - 1];
    return {items_.data() + begin, ends_[list] - begin};
  }

  // Growing a large buffer would be a long copy with no checkpoint.
  void Reserve(size_t lists, size_t items) {
    ends_.reserve(lists);
    items_.reserve(items);
  }
  size_t item_count() const { return items_.size(); }

  // Adds to the list that EndList will end.
  void Add(const T& item) { items_.push_back(item); }
  void EndList() { ends_.push_back(items_.size()); }

 private:
  std::vector<T> items_;
  std::vector<size_t> ends_;
};

}  // namespace inferry

#endif  // ENGINE_BACKENDS_RAGGED_H_
