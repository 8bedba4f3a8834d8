#include "engine/import/tflite/exposed_state.h"

#include <optional>

#include "engine/base/status.h"

namespace inferry::tflite_import {

Value ExposedState::Read(const Variable& variable, Value first) {
  if (!b_.status().ok()) return {};
  if (const auto known = places_.find(variable); known != places_.end())
    return exposures_[known->second].latest;
  std::optional<Tensor> numbers = b_.constant(first);
  if (!numbers)
    return b_.Fail(Unsupported("a variable's first value must be constant"));
  const Value input = b_.Input(absl::StrCat("inferry/state:", places_.size()),
                               {numbers->dtype(), ToDims(numbers->shape())});
  places_.emplace(variable, exposures_.size());
  exposures_.push_back({*std::move(numbers), input});
  return input;
}

void ExposedState::Write(const Variable& variable, Value value) {
  const auto known = places_.find(variable);
  if (known == places_.end()) return;
  exposures_[known->second].latest = value;
  exposures_[known->second].is_written = true;
}

std::vector<Tensor> ExposedState::Finish() {
  std::vector<Tensor> firsts;
  for (const auto& [first, latest, is_written] : exposures_) {
    if (!b_.status().ok()) break;
    if (!is_written || b_.dims(latest) != ToDims(first.shape())) {
      b_.Fail(Unsupported("each call must leave a variable the same shape"));
      break;
    }
    b_.Output(absl::StrCat("inferry/next_state:", firsts.size()), latest);
    firsts.push_back(first);
  }
  return firsts;
}

}  // namespace inferry::tflite_import
