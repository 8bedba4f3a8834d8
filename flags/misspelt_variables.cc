#include "flags/misspelt_variables.h"

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "flags/kinds.h"
#include "flags/variables.h"

namespace inferry {
namespace {

// It bounds the work for a name, and is far above the longest real one.
constexpr size_t kMaxNameBytes = 100;

using Words = std::vector<std::string>;

// Letters added, dropped, changed, or swapped with the next.
size_t EditDistance(absl::string_view a, absl::string_view b) {
  std::vector cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& least = cost[i][j];
      least = i + j;
      if (i == 0 || j == 0) continue;
      least = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                        cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        least = std::min(least, cost[i - 2][j - 2] + 1);
    }
  }
  return cost[a.size()][b.size()];
}

// The words after INFERRY, or after a slip for it. None for others' variables.
Words WordsOf(absl::string_view name) {
  constexpr absl::string_view kPrefix = "INFERRY";
  if (name.size() > kMaxNameBytes) return {};
  Words words = absl::StrSplit(absl::AsciiStrToUpper(name),
                               absl::ByAnyChar("_-. "), absl::SkipEmpty());
  if (words.empty()) return {};
  if (EditDistance(words.front(), kPrefix) <= 1) {
    words.erase(words.begin());
  } else if (absl::StartsWith(words.front(), kPrefix)) {
    words.front().erase(0, kPrefix.size());
  } else {
    return {};
  }
  std::ranges::replace(words, "SSL", "TLS");
  return words;
}

// The same for names that say the same in other words.
std::string GistOf(Words words) {
  if (words.size() > 1) {
    std::erase_if(words, [](const std::string& word) {
      return word == "FILE" || word == "PATH";
    });
  }
  if (words.size() > 2) std::erase(words, "TLS");
  std::ranges::sort(words);
  return absl::StrJoin(words, "");
}

// Short names are near too many others.
bool IsNear(const std::string& typed, const std::string& real) {
  const size_t slack = real.size() < 4 ? 0 : real.size() < 7 ? 1 : 2;
  return EditDistance(typed, real) <= slack;
}

// As ALLOWED_HOSTS is to ALLOW_HOST, and MODEL_REPO to MODEL_REPOSITORY.
bool HasSameStems(const Words& typed, const Words& real) {
  return real.size() > 1 &&
         std::ranges::equal(typed, real, [](const auto& a, const auto& b) {
           return a.starts_with(b) || (a.size() >= 3 && b.starts_with(a));
         });
}

struct RealVariable {
  std::string name;
  bool names_a_file = false;
};

// How far apart the spellings are, if `typed` is a near miss of `real`.
std::optional<size_t> MissOf(const Words& typed, const RealVariable& real) {
  const Words words = WordsOf(real.name);
  const std::string typed_text = absl::StrJoin(typed, "");
  const std::string real_text = absl::StrJoin(words, "");
  if (IsNear(typed_text, real_text) || IsNear(GistOf(typed), GistOf(words)) ||
      HasSameStems(typed, words) ||
      (real.names_a_file && absl::StrContains(typed_text, real_text))) {
    return EditDistance(typed_text, real_text);
  }
  return std::nullopt;
}

// Null if `name` is real, or near none.
const RealVariable* FindMeant(const std::string& name,
                              const std::vector<RealVariable>& all) {
  const Words typed = WordsOf(name);
  if (typed.empty()) return nullptr;
  const RealVariable* meant = nullptr;
  size_t least = SIZE_MAX;
  for (const RealVariable& real : all) {
    if (real.name == name) return nullptr;
    if (const size_t miss = MissOf(typed, real).value_or(SIZE_MAX);
        miss < least) {
      least = miss;
      meant = &real;
    }
  }
  return meant;
}

}  // namespace

std::vector<std::string> DescribeMisspeltVariables(
    const CLI::App& app, const std::vector<std::string>& others) {
  std::vector<RealVariable> all;
  for (const CLI::Option* flag : app.get_options()) {
    if (!IsSetting(app, *flag)) continue;
    for (std::string& name : VariablesOf(*flag))
      all.push_back({std::move(name), ValueNameOf(*flag) == "FILE"});
  }
  for (const std::string& name : others) all.push_back({name});

  std::vector<std::string> messages;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::pair<std::string, std::string> variable =
        absl::StrSplit(*entry, absl::MaxSplits('=', 1));
    const auto& [name, text] = variable;
    const RealVariable* const meant = FindMeant(name, all);
    if (meant == nullptr || IsServiceLink(name, text)) continue;
    messages.push_back(absl::StrCat(
        absl::CHexEscape(name), ": there is no such variable; rename it to ",
        meant->name, ", or unset it"));
  }
  std::ranges::sort(messages);
  return messages;
}

}  // namespace inferry
