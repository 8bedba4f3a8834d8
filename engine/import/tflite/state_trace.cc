#include "engine/import/tflite/state_trace.h"

#include <vector>

#include "absl/strings/str_cat.h"

namespace inferry::tflite_import {

void StateTrace::Read(const std::string& variable) {
  if (!assigned_.contains(variable)) read_before_assigned_.insert(variable);
}

void StateTrace::Assign(const std::string& variable) {
  assigned_.insert(variable);
}

std::set<std::string> StateTrace::CarriedResources() const {
  std::set<std::string> carried = read_before_assigned_;
  std::erase_if(carried, [&](const std::string& variable) {
    return !assigned_.contains(variable);
  });
  return carried;
}

std::string StateTrace::Carried() const {
  std::vector<std::string> names;
  for (const std::string& variable : CarriedResources())
    names.push_back(absl::StrCat("the resource variable \"", variable, "\""));
  // Several steps are a whole sequence, whose caller resets the state. A layer
  // that takes one step in a call can only be meant to remember.
  for (const auto& [state, steps] : steps_) {
    if (steps == 1)
      names.push_back(
          absl::StrCat("the variable tensor \"", state->name, "\""));
  }
  if (names.size() <= 1) return names.empty() ? "" : names[0];
  return absl::StrCat(names[0], " and ", names.size() - 1, " more");
}

}  // namespace inferry::tflite_import
