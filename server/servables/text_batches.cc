#include "server/servables/text_batches.h"

#include <utility>

#include "engine/base/status.h"

namespace inferry {

absl::Status CheckTextCount(size_t count) {
  if (count <= kMaxTexts) return absl::OkStatus();
  return Invalid("a request may hold ", kMaxTexts, " texts, not ", count);
}

std::vector<TextInput> InputsOfTexts(std::vector<std::string> texts) {
  std::vector<TextInput> inputs;
  inputs.reserve(texts.size());
  for (std::string& text : texts) inputs.push_back({std::move(text)});
  return inputs;
}

absl::StatusOr<TextBatch> BatchOfTexts(std::vector<std::string> texts,
                                       std::vector<std::string> pairs) {
  if (!pairs.empty() && pairs.size() != texts.size())
    return Invalid("there are ", texts.size(), " texts, but ", pairs.size(),
                   " to pair with them");
  RETURN_IF_ERROR(CheckTextCount(texts.size()));
  TextBatch batch = {.items = InputsOfTexts(std::move(texts))};
  for (size_t i = 0; i < pairs.size(); ++i)
    batch.items[i].pair = std::move(pairs[i]);
  return batch;
}

}  // namespace inferry
