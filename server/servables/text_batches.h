// A request's texts, whatever carried them. Thread-safe.

#ifndef SERVER_SERVABLES_TEXT_BATCHES_H_
#define SERVER_SERVABLES_TEXT_BATCHES_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/servables/query.h"

namespace inferry {

// InvalidArgument past kMaxTexts.
absl::Status CheckTextCount(size_t count);

std::vector<TextInput> InputsOfTexts(std::vector<std::string> texts);

// `pairs` is empty, or has one for each of `texts`.
absl::StatusOr<TextBatch> BatchOfTexts(std::vector<std::string> texts,
                                       std::vector<std::string> pairs = {});

}  // namespace inferry

#endif  // SERVER_SERVABLES_TEXT_BATCHES_H_
