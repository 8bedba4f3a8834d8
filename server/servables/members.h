// What servables that call other models have in common. Thread-safe.

#ifndef SERVER_SERVABLES_MEMBERS_H_
#define SERVER_SERVABLES_MEMBERS_H_

#include <cstddef>
#include <functional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "server/servables/servable.h"

namespace inferry {

// As Catalog::Find. Thread-safe.
using FindModel = std::function<absl::StatusOr<ModelPtr>(
    const std::string& name, const std::string& version)>;

// Of ensembles and pipelines in each other.
inline constexpr size_t kMostNesting = 32;
absl::Status NestedTooDeep();

// Servable::nesting, for one that calls `members`.
absl::StatusOr<size_t> NestingAbove(std::span<const ModelPtr> members);

// Servable::CheckMembers, for `caller`, whose own `find` gives them.
absl::Status CheckMembersOf(
    const Servable& caller,
    const std::function<absl::StatusOr<std::vector<ModelPtr>>()>& find);

// Fails if the request has passed through `model` already, or through too many.
absl::Status CheckCallers(const Servable& model, const Ticket& ticket);

// Hands the times of a step that has ended to its request.
void AddTimes(Ticket& step, Ticket& request);

}  // namespace inferry

#endif  // SERVER_SERVABLES_MEMBERS_H_
