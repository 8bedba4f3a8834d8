#include "engine/text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 32
#include <pcre2.h>

#include <cstdlib>
#include <string>

#include "engine/base/checkpoint.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

constexpr size_t kMaxPatternLetters = 4096;
constexpr int64_t kStepsPerLetter = 512;
constexpr int64_t kFreeSteps = 1 << 20;
constexpr uint32_t kMaxHeapKibibytes = 64 << 10;

// PCRE2's own limit starts afresh at each place where it tries a match.
struct StepBudget {
  int64_t left;
  int64_t position = 0;
};

int SpendSteps(pcre2_callout_block* block, void* data) {
  auto& budget = *static_cast<StepBudget*>(data);
  const auto position = static_cast<int64_t>(block->current_position);
  budget.left -= 1 + std::abs(position - budget.position);
  budget.position = position;
  return budget.left < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

PCRE2_SPTR UnitsOf(const std::u32string& codes) {
  return reinterpret_cast<PCRE2_SPTR>(codes.data());
}

}  // namespace

absl::StatusOr<TextPattern> TextPattern::Read(const Json& pattern) {
  const bool is_literal = pattern["Regex"].is_null();
  const std::u32string codes =
      CodesOf(pattern[is_literal ? "String" : "Regex"].String());
  if (codes.empty() || codes.size() > kMaxPatternLetters) {
    return Invalid(pattern.key_path(),
                   " must have a String or a Regex of 1 to ",
                   kMaxPatternLetters, " characters");
  }
  int error = 0;
  PCRE2_SIZE at = 0;
  // As in Oniguruma, which the files are written for, ^ and $ match at lines.
  const uint32_t options =
      PCRE2_UTF | PCRE2_AUTO_CALLOUT |
      (is_literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE);
  pcre2_code* const code = pcre2_compile(UnitsOf(codes), codes.size(), options,
                                         &error, &at, nullptr);
  if (code == nullptr)
    return Invalid(pattern.key_path(), " is not a valid pattern, at character ",
                   at);
  TextPattern made;
  made.code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  return made;
}

absl::StatusOr<std::vector<LetterRun>> TextPattern::Cut(Word word) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)>
      found(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const std::unique_ptr<pcre2_match_context,
                        decltype(&pcre2_match_context_free)>
      context(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  if (found == nullptr || context == nullptr)
    return absl::ResourceExhaustedError("out of memory");
  StepBudget budget = {kFreeSteps + kStepsPerLetter * std::ssize(word)};
  pcre2_set_callout(context.get(), SpendSteps, &budget);
  pcre2_set_heap_limit(context.get(), kMaxHeapKibibytes);

  const std::u32string codes = CodesOf(word);
  const auto size = static_cast<uint32_t>(codes.size());
  std::vector<LetterRun> runs;
  for (uint32_t done = 0; done < size;) {
    const int result =
        pcre2_match(static_cast<const pcre2_code*>(code_.get()), UnitsOf(codes),
                    size, done, PCRE2_NO_UTF_CHECK, found.get(), context.get());
    if (result == PCRE2_ERROR_NOMATCH) {
      runs.push_back({done, size, false});
      break;
    }
    if (result < 0)
      return Invalid("a pattern of the tokenizer takes too long on it");
    const PCRE2_SIZE* const place = pcre2_get_ovector_pointer(found.get());
    const LetterRun match = {static_cast<uint32_t>(place[0]),
                             static_cast<uint32_t>(place[1]), true};
    if (match.begin < done || match.end <= match.begin)
      return Unsupported(
          "a pattern of the tokenizer matches no characters in it, which is "
          "not supported");
    if (match.begin > done) runs.push_back({done, match.begin, false});
    runs.push_back(match);
    done = match.end;
  }
  RETURN_IF_ERROR(Checkpoint());
  return runs;
}

}  // namespace inferry
