#include "server/tasks/named_inputs.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "server/base/text.h"

namespace inferry {

absl::StatusOr<std::vector<std::optional<Tensor>>> PlaceInputs(
    const std::vector<DataDesc>& inputs, absl::FunctionRef<bool(int)> wanted,
    std::vector<NamedTensor> given) {
  std::vector<int> places;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (wanted(i)) places.push_back(i);
  }
  const auto refuse = [&](const auto&... fault) {
    const std::string list =
        absl::StrJoin(places, ", ", [&](std::string* out, int i) {
          absl::StrAppend(out, Quoted(inputs[i].name), " as ",
                          TypeString(inputs[i]));
        });
    return Invalid(fault..., "; this request takes ",
                   list.empty() ? "no tensors" : list);
  };

  std::vector<std::optional<Tensor>> placed(inputs.size());
  for (NamedTensor& named : given) {
    const bool implied = named.name.empty() && places.size() == 1;
    const auto place = std::ranges::find_if(
        places, [&](int i) { return implied || inputs[i].name == named.name; });
    if (place == places.end()) {
      return named.name.empty()
                 ? refuse("a tensor has no name")
                 : refuse("unexpected input ", Quoted(named.name));
    }
    if (placed[*place]) {
      return refuse("input ", Quoted(inputs[*place].name), " is given twice");
    }
    placed[*place] = std::move(named.tensor);
  }
  for (const int i : places) {
    if (!placed[i])
      return refuse("input ", Quoted(inputs[i].name), " is missing");
  }
  return placed;
}

}  // namespace inferry
