#include "engine/tensor/dtype.h"

#include <array>

namespace inferry {
namespace {

struct Traits {
  const char* name;
  size_t size;
};

// In the order of the enum.
constexpr auto kTraits = std::to_array<Traits>({{"f32", 4},
                                                {"f64", 8},
                                                {"f16", 2},
                                                {"bf16", 2},
                                                {"i8", 1},
                                                {"i16", 2},
                                                {"i32", 4},
                                                {"i64", 8},
                                                {"u8", 1},
                                                {"u16", 2},
                                                {"u32", 4},
                                                {"u64", 8},
                                                {"bool", 1}});

}  // namespace

size_t SizeOf(DType dtype) { return kTraits[static_cast<size_t>(dtype)].size; }

absl::string_view NameOf(DType dtype) {
  return kTraits[static_cast<size_t>(dtype)].name;
}

std::optional<DType> DTypeNamed(absl::string_view name) {
  for (size_t i = 0; i < kTraits.size(); ++i) {
    if (name == kTraits[i].name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace inferry
