#include "engine/import/mxnet/input_choices.h"

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "engine/import/mxnet/input_clues.h"

namespace inferry::mxnet_import {
namespace {

using Names = std::vector<std::string>;

constexpr std::array kRanksToTry = {2, 4, 3, 1, 5};
constexpr size_t kMaxChoices = 64;
constexpr size_t kMaxListedNames = 8;

bool IsNamedLikeWeight(const std::string& name) {
  constexpr std::array kEndings = {"weight", "bias", "gamma",     "beta",
                                   "_mean",  "_var", "parameters"};
  return std::ranges::any_of(kEndings, [&](const char* ending) {
    return absl::EndsWith(name, ending);
  });
}

std::string Listing(Names names) {
  if (names.size() > kMaxListedNames) {
    names[kMaxListedNames] =
        absl::StrCat("and ", names.size() - kMaxListedNames, " more");
    names.resize(kMaxListedNames + 1);
  }
  return absl::StrJoin(names, ", ");
}

// In the symbol's order, each once.
Names VariablesOf(const Symbol& symbol) {
  Names names;
  std::set<std::string> seen;
  for (const SymbolNode& node : symbol.nodes) {
    if (node.is_variable() && seen.insert(node.name).second)
      names.push_back(node.name);
  }
  return names;
}

absl::Status MissingWeights(const Names& names) {
  return Invalid(
      "the .params file has no array for ", Listing(names),
      "; it must come from save_checkpoint or export with this "
      "symbol, not from Gluon's save_parameters. If they are inputs, "
      "list them under \"inputs\" in inferry.json");
}

// As MXNet's Predictor does, takes any batch size along a layout's N. A first
// size of 1 stays, for the Network to open where that is provably right.
Inputs WithOpenBatch(Inputs inputs) {
  for (DataDesc& input : inputs) {
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (input.size_names[axis] == kBatch &&
          (axis > 0 || input.shape[axis] != 1)) {
        input.shape[axis] = kOpenSize;
      }
    }
  }
  return inputs;
}

absl::StatusOr<InputChoices> FromStated(const Checkpoint& checkpoint,
                                        const StatedInputs& stated) {
  const Names variables = VariablesOf(checkpoint.symbol);
  std::set<std::string> undescribed(variables.begin(), variables.end());
  std::vector<StatedInput> read;
  Names names;
  Names unread;
  for (const StatedInput& input : stated.inputs) {
    const bool is_read = undescribed.erase(input.desc.name) > 0;
    (is_read ? names : unread).push_back(input.desc.name);
    if (is_read) read.push_back(input);
  }
  Names missing;
  for (const std::string& name : variables) {
    if (undescribed.contains(name) && !checkpoint.params.contains(name))
      missing.push_back(name);
  }
  if (std::ranges::any_of(missing, IsNamedLikeWeight))
    return MissingWeights(missing);
  if (!missing.empty()) {
    return Invalid(stated.source, " must also describe ", Listing(missing),
                   unread.empty() ? "" : "; the network does not read ",
                   Listing(unread));
  }
  const std::vector<InputClue> clues = FindClues(checkpoint, names);
  Inputs inputs;
  for (size_t i = 0; i < read.size(); ++i) {
    inputs.push_back(read[i].desc);
    if (!read[i].has_dtype) inputs[i].dtype = clues[i].desc.dtype;
  }
  InputChoices chosen = {.choices = {WithOpenBatch(inputs)}};
  if (!std::ranges::equal(inputs, chosen.choices[0], {}, &DataDesc::shape,
                          &DataDesc::shape)) {
    chosen.choices.push_back(std::move(inputs));
  }
  return chosen;
}

// The request's tensors in the order of `names`, if it has them all.
std::optional<Inputs> Requested(const Names& names,
                                std::span<const DataDesc> request) {
  const bool is_implied =
      names.size() == 1 && request.size() == 1 && request[0].name.empty();
  Inputs inputs;
  for (const std::string& name : names) {
    const auto found =
        std::ranges::find(request, is_implied ? "" : name, &DataDesc::name);
    if (found == request.end()) return std::nullopt;
    inputs.push_back(*found);
    inputs.back().name = name;
  }
  return inputs;
}

// The clues as they are; then all the uncertain ones at each rank; then those
// at every mixture of ranks, as far as kMaxChoices allows.
std::vector<Inputs> Guesses(const std::vector<InputClue>& clues) {
  std::vector<Inputs> guesses(1);
  std::vector<size_t> uncertain;
  for (const InputClue& clue : clues) {
    if (!clue.is_certain) uncertain.push_back(guesses[0].size());
    guesses[0].push_back(clue.desc);
  }
  if (uncertain.empty()) return guesses;
  const auto add = [&](size_t number, size_t base) {
    Inputs inputs = guesses[0];
    for (const size_t i : uncertain) {
      inputs[i].shape.assign(kRanksToTry[number % kRanksToTry.size()],
                             kOpenSize);
      inputs[i].size_names.clear();
      number /= base;
    }
    guesses.push_back(std::move(inputs));
  };
  for (size_t i = 0; i < kRanksToTry.size(); ++i) add(i, 1);
  const size_t mixtures = uncertain.size() == 1 ? 0
                          : uncertain.size() == 2
                              ? kRanksToTry.size() * kRanksToTry.size()
                              : kMaxChoices;
  for (size_t i = 0; i < mixtures; ++i) add(i, kRanksToTry.size());
  return guesses;
}

absl::StatusOr<InputChoices> FromSymbol(const Checkpoint& checkpoint,
                                        std::span<const DataDesc> request) {
  Names names = VariablesOf(checkpoint.symbol);
  // Some converters save the buffer of the usual input with the weights.
  std::erase_if(names, [&](const std::string& name) {
    return name != "data" && checkpoint.params.contains(name);
  });
  const std::optional<Inputs> requested = Requested(names, request);
  Names weights = names;
  std::erase_if(weights, std::not_fn(IsNamedLikeWeight));
  if (!requested && !weights.empty()) return MissingWeights(weights);
  const std::vector<InputClue> clues = FindClues(checkpoint, names);
  InputChoices chosen = {
      .choices = Guesses(clues),
      .is_guess = !std::ranges::all_of(clues, &InputClue::is_certain)};
  if (requested && chosen.is_guess) chosen.choices.clear();
  if (requested) chosen.choices.push_back(*requested);
  return chosen;
}

}  // namespace

absl::StatusOr<InputChoices> ChooseInputs(const Checkpoint& checkpoint,
                                          const StatedInputs& stated,
                                          std::span<const DataDesc> request) {
  return stated.inputs.empty() ? FromSymbol(checkpoint, request)
                               : FromStated(checkpoint, stated);
}

}  // namespace inferry::mxnet_import
