#include "engine/base/checkpoint.h"

#include <utility>

namespace inferry {
namespace {

thread_local RunControl* current = nullptr;

}  // namespace

RunScope::RunScope(RunControl* control)
    : outer_(std::exchange(current, control)) {}

RunScope::~RunScope() { current = outer_; }

RunControl* RunScope::Current() { return current; }

absl::Status Checkpoint() {
  return current != nullptr ? current->Checkpoint() : absl::OkStatus();
}

}  // namespace inferry
