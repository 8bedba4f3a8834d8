#include "engine/base/checkpoint.h"

#include <utility>

#include "engine/base/memory_scope.h"

namespace inferry {
namespace {

thread_local RunControl* current = nullptr;

}  // namespace

RunScope::RunScope(RunControl* control)
    : outer_(std::exchange(current, control)) {}

RunScope::~RunScope() { current = outer_; }

RunControl* RunScope::Current() { return current; }

absl::Status Checkpoint() {
  if (current == nullptr) return absl::OkStatus();
  // A control may allocate while it holds its scheduler's lock.
  const OutsideScopes outside;
  return current->Checkpoint();
}

}  // namespace inferry
