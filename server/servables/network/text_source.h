// Texts as rows. Their cost is known only once they are tokenised, so that
// comes before the model's queue. Thread-safe.

#ifndef SERVER_SERVABLES_NETWORK_TEXT_SOURCE_H_
#define SERVER_SERVABLES_NETWORK_TEXT_SOURCE_H_

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "server/servables/network/preprocessors.h"

namespace inferry {

// About what `batch` and its tokens will hold. Cheap.
size_t BytesToHoldTexts(const TextSpec& spec, const TextBatch& batch);

// These two are long work, for the pool.
absl::StatusOr<std::vector<PreparedText>> TokenizeTexts(const NetworkCall& call,
                                                        const TextBatch& batch);
// Whole, and for people to read.
absl::StatusOr<std::vector<SpelledTokens>> SpellTokens(
    const NetworkCall& call, const TextBatch& batch,
    const TokenizeQuery& query);

// A preprocessor, for inputs that have been through TokenizeTexts.
absl::StatusOr<Rows> PreparedTextRows(const NetworkCall& call, Inputs& inputs);

}  // namespace inferry

#endif  // SERVER_SERVABLES_NETWORK_TEXT_SOURCE_H_
