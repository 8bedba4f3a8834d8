#include "engine/model/model.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"

namespace inferry {

bool Model::IsAuxiliary(int input) const {
  return std::ranges::count(auxiliary_inputs, input, &AuxiliaryInput::input) >
         0;
}

absl::Status Model::CheckLoneRequest() const {
  if (carried_state.empty()) return absl::OkStatus();
  return Invalid(
      "each call reads state that the call before it left in ", carried_state,
      ", so send the calls to a server as a sequence or a stream. If every "
      "request should start afresh, put \"reset_state\": true in inferry.json");
}

std::string ListOf(std::span<const DataDesc> tensors) {
  return absl::StrJoin(tensors, ", ",
                       [](std::string* out, const DataDesc& desc) {
                         absl::StrAppend(out, desc.name, " ", TypeString(desc));
                       });
}

absl::StatusOr<int> FindTensor(std::span<const DataDesc> tensors,
                               absl::string_view name, absl::string_view key) {
  for (int i = 0; i < std::ssize(tensors); ++i) {
    if (tensors[i].name == name) return i;
  }
  return Invalid(key, " names \"", name, "\", but the model has ",
                 ListOf(tensors));
}

}  // namespace inferry
