#include "engine/text/tokenizer/normalizers.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "engine/base/checkpoint.h"
#include "engine/base/status.h"
#include "engine/text/tokenizer/character_map.h"
#include "engine/text/tokenizer/pattern.h"
#include "engine/text/tokenizer/unicode.h"

namespace inferry {
namespace {

using Step = TextNormalizer::Step;
using Steps = std::vector<Step>;

constexpr size_t kMaxSteps = 32;

Step Dropping(bool (*is_dropped)(char32_t)) {
  return [is_dropped](Word word) {
    Letters kept;
    std::ranges::remove_copy_if(word, std::back_inserter(kept), is_dropped,
                                &Letter::code);
    return kept;
  };
}

Step InForm(unicode::NormalForm form) {
  return [form](Word word) { return unicode::Normalize(word, form); };
}

Letters CleanForBert(Word word) {
  constexpr char32_t kReplacementCharacter = 0xFFFD;
  Letters clean;
  clean.reserve(word.size());
  for (const auto [code, begin, end] : word) {
    const bool is_layout = code == '\t' || code == '\n' || code == '\r';
    if (code == kReplacementCharacter ||
        (!is_layout && unicode::IsControl(code)))
      continue;
    clean.push_back({unicode::IsSpace(code) ? U' ' : code, begin, end});
  }
  return clean;
}

Letters SpaceIdeographs(Word word) {
  // One range starts at 0x2B920 where Unicode's starts at 0x2B820.
  static constexpr auto kRanges =
      std::to_array<std::pair<char32_t, char32_t>>({{0x3400, 0x4DBF},
                                                    {0x4E00, 0x9FFF},
                                                    {0xF900, 0xFAFF},
                                                    {0x20000, 0x2A6DF},
                                                    {0x2A700, 0x2B81F},
                                                    {0x2B920, 0x2CEAF},
                                                    {0x2F800, 0x2FA1F}});
  Letters spaced;
  spaced.reserve(word.size());
  for (const Letter& letter : word) {
    const Letter space = {U' ', letter.begin, letter.end};
    const bool is_ideograph = std::ranges::any_of(kRanges, [&](auto range) {
      return letter.code >= range.first && letter.code <= range.second;
    });
    if (is_ideograph) {
      spaced.insert(spaced.end(), {space, letter, space});
    } else {
      spaced.push_back(letter);
    }
  }
  return spaced;
}

void AddBertSteps(const Json& json, const TokenizerOverrides& overrides,
                  Steps& steps) {
  const bool lowercases =
      overrides.lowercase.value_or(json["lowercase"].Bool(true));
  if (json["clean_text"].Bool(true)) steps.emplace_back(CleanForBert);
  if (overrides.handle_chinese_chars.value_or(
          json["handle_chinese_chars"].Bool(true)))
    steps.emplace_back(SpaceIdeographs);
  if (overrides.strip_accents.value_or(
          json["strip_accents"].Bool(lowercases))) {
    steps.push_back(InForm({}));
    steps.push_back(Dropping(unicode::IsNonspacingMark));
  }
  if (lowercases) steps.emplace_back(unicode::Lowercase);
}

Step Stripping(bool left, bool right) {
  return [=](Word word) {
    while (left && !word.empty() && unicode::IsSpace(word.front().code))
      word = word.subspan(1);
    while (right && !word.empty() && unicode::IsSpace(word.back().code))
      word = word.first(word.size() - 1);
    return Letters(word.begin(), word.end());
  };
}

void AppendAt(const Letter& place, const std::u32string& codes,
              Letters& letters) {
  for (const char32_t code : codes)
    letters.push_back({code, place.begin, place.end});
}

Step Prepending(std::u32string prefix) {
  return [prefix = std::move(prefix)](Word word) {
    Letters longer;
    if (!word.empty()) AppendAt(word.front(), prefix, longer);
    longer.insert(longer.end(), word.begin(), word.end());
    return longer;
  };
}

absl::StatusOr<Step> ReadReplace(const Json& json) {
  ASSIGN_OR_RETURN(const TextPattern pattern,
                   TextPattern::Read(json["pattern"]));
  return [pattern, content = CodesOf(json["content"].String())](
             Word word) -> absl::StatusOr<Letters> {
    ASSIGN_OR_RETURN(const std::vector<LetterRun> runs, pattern.Cut(word));
    Letters made;
    for (const LetterRun& run : runs) {
      const Word part = run.Of(word);
      if (run.is_match) {
        AppendAt(part.back(), content, made);
      } else {
        made.insert(made.end(), part.begin(), part.end());
      }
      RETURN_IF_ERROR(CheckGrowth(word.size(), made.size()));
    }
    return made;
  };
}

absl::StatusOr<Step> ReadPrecompiled(const Json& encoded) {
  std::string bytes;
  if (!absl::Base64Unescape(encoded.String(), &bytes))
    return Invalid(encoded.key_path(), " is not base64");
  ASSIGN_OR_RETURN(CharacterMap map,
                   Annotate(CharacterMap::Parse(bytes), encoded.key_path()));
  return [map = std::move(map)](Word word) { return map.Apply(word); };
}

absl::StatusOr<Step> ReadStep(const std::string& type, const Json& json) {
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD")
    return InForm(
        {.composes = type.back() == 'C', .is_compatible = type[2] == 'K'});
  if (type == "Lowercase") return unicode::Lowercase;
  if (type == "StripAccents") return Dropping(unicode::IsMark);
  if (type == "Strip")
    return Stripping(json["strip_left"].Bool(true),
                     json["strip_right"].Bool(true));
  if (type == "Prepend") return Prepending(CodesOf(json["prepend"].String()));
  if (type == "Replace") return ReadReplace(json);
  if (type == "Precompiled")
    return ReadPrecompiled(json["precompiled_charsmap"]);
  return Unsupported(json.key_path(), " has the type \"", type,
                     "\", which is not supported");
}

absl::Status AddSteps(const Json& json, const TokenizerOverrides& overrides,
                      Steps& steps) {
  if (steps.size() > kMaxSteps)
    return Invalid("normalizer may have ", kMaxSteps, " steps");
  const std::string type = json["type"].String();
  if (type == "Sequence") {
    for (const Json& item : json["normalizers"].Items())
      RETURN_IF_ERROR(AddSteps(item, overrides, steps));
  } else if (type == "BertNormalizer") {
    AddBertSteps(json, overrides, steps);
  } else {
    ASSIGN_OR_RETURN(steps.emplace_back(), ReadStep(type, json));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TextNormalizer> TextNormalizer::Read(
    const Json& json, const TokenizerOverrides& overrides) {
  TextNormalizer normalizer;
  if (overrides.lowercases_first)
    normalizer.steps_.emplace_back(unicode::Lowercase);
  if (!json.is_null())
    RETURN_IF_ERROR(AddSteps(json, overrides, normalizer.steps_));
  return normalizer;
}

absl::StatusOr<Letters> TextNormalizer::Apply(Word word) const {
  Letters letters(word.begin(), word.end());
  for (const Step& step : steps_) {
    ASSIGN_OR_RETURN(letters, step(letters));
    RETURN_IF_ERROR(CheckGrowth(word.size(), letters.size()));
    RETURN_IF_ERROR(Checkpoint());
  }
  return letters;
}

}  // namespace inferry
