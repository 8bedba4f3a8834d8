// How exactly a context computes a model's f32 products. Thread-safe.

#ifndef ENGINE_TENSOR_PRECISION_H_
#define ENGINE_TENSOR_PRECISION_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace inferry {

enum class Precision : uint8_t {
  kF32,
  kTf32,  // Factors may be rounded to 10 bits; tensors stay f32.
  // Weights, and the tensors between products, are stored in 16 bits.
  kF16,
  kBF16,
};

// In the order of the enum.
inline constexpr std::array<const char*, 4> kPrecisionNames = {"f32", "tf32",
                                                               "f16", "bf16"};

constexpr const char* NameOf(Precision precision) {
  return kPrecisionNames[static_cast<int>(precision)];
}

inline std::optional<Precision> PrecisionNamed(const std::string& name) {
  for (size_t i = 0; i < kPrecisionNames.size(); ++i) {
    if (name == kPrecisionNames[i]) return static_cast<Precision>(i);
  }
  return std::nullopt;
}

}  // namespace inferry

#endif  // ENGINE_TENSOR_PRECISION_H_
