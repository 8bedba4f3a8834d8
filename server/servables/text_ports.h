// A text model as tensors, for Predict, ensembles and the Open Inference
// Protocol. Thread-safe.

#ifndef SERVER_SERVABLES_TEXT_PORTS_H_
#define SERVER_SERVABLES_TEXT_PORTS_H_

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/text/text_model.h"
#include "server/servables/signature.h"

namespace inferry {

// BYTES.
inline constexpr const char* kTextInput = "text";
inline constexpr const char* kTextPairInput = "text_pair";

// `signature` with these ports in place of its own. `model` takes texts.
Signature WithTextPorts(Signature signature, const TextModel& model,
                        const std::vector<std::string>& labels);

// The one whose inputs `given` names: `signature`, or its `text_view`.
template <typename Range, typename NameOfItem>
const Signature& ViewFor(const Signature& signature, const Range& given,
                         NameOfItem name_of) {
  const bool names_text = signature.text_view != nullptr &&
                          std::ranges::count(given, kTextInput, name_of) > 0;
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): never temporary
  return names_text ? *signature.text_view : signature;
}

// Each of the ports of `signature` must be given. A classifier may get pairs
// too.
absl::StatusOr<TextBatch> ReadTextPorts(const Signature& signature,
                                        std::vector<WireTensor> given);

// A text's rows of the first output: its embedding, its scores, or for each
// entity the text's index, the class, the start, the end and the probability.
struct TextOutputRows {
  std::vector<float> values;
  TextExtent extent;
};
absl::StatusOr<TextOutputRows> ReadTextOutput(const TextModel& model,
                                              const TextModel::Row& row,
                                              const TextBatch& batch,
                                              size_t index);
absl::StatusOr<std::vector<NamedTensor>> JoinTextOutputs(
    const TextModel& model, std::span<const TextOutputRows> by_text);

}  // namespace inferry

#endif  // SERVER_SERVABLES_TEXT_PORTS_H_
