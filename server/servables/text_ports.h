// A text model as tensors, for Predict, ensembles and the Open Inference
// Protocol. Thread-safe.

#ifndef SERVER_SERVABLES_TEXT_PORTS_H_
#define SERVER_SERVABLES_TEXT_PORTS_H_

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
