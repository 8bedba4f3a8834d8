// The heads for rows of texts. Thread-safe.

#ifndef SERVER_SERVABLES_NETWORK_TEXT_HEADS_H_
#define SERVER_SERVABLES_NETWORK_TEXT_HEADS_H_

#include <memory>

#include "server/servables/network/heads.h"

namespace inferry {

// InvalidArgument for options that are out of range, before any text is read.
absl::Status CheckTextQuery(const TextModel& model, const Query& query);

// As StartHead, for a query that has passed that.
absl::StatusOr<std::unique_ptr<OutputReader>> StartTextHead(
    const NetworkCall& call, const Query& query,
    const std::shared_ptr<const TextRows>& texts);

}  // namespace inferry

#endif  // SERVER_SERVABLES_NETWORK_TEXT_HEADS_H_
