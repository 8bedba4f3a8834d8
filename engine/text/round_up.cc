#include "engine/text/round_up.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "engine/base/status.h"
#include "engine/tensor/convert.h"

namespace inferry {
namespace {

constexpr uint64_t kLeastRoundedTexts = 8;
constexpr uint64_t kLeastTokenStep = 16;

// 16, 32, ..., 128, 160, 192, 224, 256, 320, ...
int64_t RoundUpTokens(int64_t tokens) {
  const auto step = static_cast<int64_t>(
      std::max(std::bit_floor<uint64_t>(tokens) / 4, kLeastTokenStep));
  return CeilDiv(tokens, step) * step;
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> RoundUpPackedTexts(
    const TextSpec& spec, std::span<const Tensor> inputs) {
  const auto size_of = [&](TokenFeature feature) {
    return inputs[std::ranges::find(spec.inputs, feature) - spec.inputs.begin()]
        .size();
  };
  const int64_t texts = size_of(TokenFeature::kLengths);
  const int64_t tokens = size_of(TokenFeature::kIds);
  // With so many, a filler is about as long as a text at most.
  const int64_t least_fillers = CeilDiv(texts, 4);
  const auto all_texts = static_cast<int64_t>(std::max(
      std::bit_ceil<uint64_t>(texts + least_fillers), kLeastRoundedTexts));
  // No filler may be empty, as a head may read its first token.
  const int64_t all_tokens = RoundUpTokens(tokens) + all_texts;
  std::vector<Tensor> rounded;
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::vector<int64_t> values = ToVector<int64_t>(inputs[i]);
    if (spec.inputs[i] == TokenFeature::kLengths) {
      const int64_t fillers = all_texts - texts;
      for (int64_t filler = 0; filler < fillers; ++filler)
        values.push_back((all_tokens - tokens + filler) / fillers);
    } else {
      const int64_t first = values.front();
      values.resize(all_tokens, first);
    }
    ASSIGN_OR_RETURN(
        rounded.emplace_back(),
        MakeTensor(inputs[i].dtype(), {std::ssize(values)}, values));
  }
  return rounded;
}

}  // namespace inferry
