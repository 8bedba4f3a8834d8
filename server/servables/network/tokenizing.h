// Tokenising within the memory budget. A text's cost is known only after it, so
// it comes before the model's queue. Thread-safe.

#ifndef SERVER_SERVABLES_NETWORK_TOKENIZING_H_
#define SERVER_SERVABLES_NETWORK_TOKENIZING_H_

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "server/servables/network/preprocessors.h"

namespace inferry {

// A token with its inputs.
inline constexpr size_t kHeldBytesPerToken =
    sizeof(TextToken) + 3 * sizeof(int64_t);

// About what `batch` and its tokens will hold. Cheap.
size_t BytesToHoldTexts(const TextSpec& spec, const TextBatch& batch);

// These two are long work, for the pool.
absl::StatusOr<std::vector<PreparedText>> TokenizeTexts(const NetworkCall& call,
                                                        const TextBatch& batch);
// Whole, and for people to read.
absl::StatusOr<std::vector<SpelledTokens>> SpellTokens(
    const NetworkCall& call, const TextBatch& batch,
    const TokenizeQuery& query);

}  // namespace inferry

#endif  // SERVER_SERVABLES_NETWORK_TOKENIZING_H_
