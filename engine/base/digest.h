// 128-bit hashes of contents (XXH3). They tell apart what differs by accident,
// and are no defence against someone who may write the contents.

#ifndef ENGINE_BASE_DIGEST_H_
#define ENGINE_BASE_DIGEST_H_

#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/strings/string_view.h"

namespace inferry {

// A plain value.
struct Digest {
  static Digest Of(std::span<const std::byte> bytes);

  auto operator<=>(const Digest&) const = default;
  std::string ToHex() const;

  uint64_t high = 0;
  uint64_t low = 0;
};

// Thread-compatible.
class Hasher {
 public:
  Hasher();
  ~Hasher();

  // However the bytes are cut, they give the same as Digest::Of.
  Hasher& AddBytes(std::span<const std::byte> bytes);

  template <typename T>
    requires std::has_unique_object_representations_v<T> &&
             (!std::is_pointer_v<T>) && (!std::is_array_v<T>)
  Hasher& Add(const T& value) {
    return AddBytes(std::as_bytes(std::span(&value, 1)));
  }
  // These two add the length too.
  Hasher& AddText(absl::string_view text) {
    return Add(text.size())
        .AddBytes(std::as_bytes(std::span(text.data(), text.size())));
  }
  template <typename T>
  Hasher& AddList(const std::vector<T>& values) {
    Add(values.size());
    for (const T& value : values) Add(value);
    return *this;
  }

  Digest Finish() const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace inferry

#endif  // ENGINE_BASE_DIGEST_H_
