#include "engine/text/tokenizer/pre_tokenizers.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "engine/base/status.h"
#include "engine/text/tokenizer/pattern.h"
#include "engine/text/tokenizer/unicode.h"

namespace inferry {
namespace {

using Step = PreTokenizer::Step;
using Runs = std::vector<LetterRun>;

constexpr size_t kMaxSteps = 8;

// What becomes of a match.
enum class Delimiter : uint8_t {
  kRemoved,
  kIsolated,
  kContiguous,
  kMergedWithPrevious,
  kMergedWithNext
};

absl::StatusOr<Delimiter> ReadDelimiter(const Json& json) {
  constexpr std::array kNames = {"Removed", "Isolated", "Contiguous",
                                 "MergedWithPrevious", "MergedWithNext"};
  const auto* const found = std::ranges::find(kNames, json.String("Isolated"));
  if (found == kNames.end())
    return Unsupported(json.key_path(), " is ", json.Dump(),
                       ", which is not supported");
  return static_cast<Delimiter>(found - kNames.begin());
}

bool Joins(Delimiter delimiter, const LetterRun& run, const LetterRun& next) {
  if (delimiter == Delimiter::kContiguous) return run.is_match == next.is_match;
  if (delimiter == Delimiter::kMergedWithPrevious)
    return !run.is_match && next.is_match;
  return delimiter == Delimiter::kMergedWithNext && run.is_match &&
         !next.is_match;
}

absl::Status GiveRuns(Word word, const Runs& runs, Delimiter delimiter,
                      WordSink sink) {
  for (size_t i = 0; i < runs.size(); ++i) {
    LetterRun joined = runs[i];
    for (; i + 1 < runs.size() && Joins(delimiter, runs[i], runs[i + 1]); ++i)
      joined.end = runs[i + 1].end;
    if (delimiter != Delimiter::kRemoved || !joined.is_match)
      RETURN_IF_ERROR(sink(joined.Of(word)));
  }
  return absl::OkStatus();
}

// Each letter that `matches` is a match of its own.
Step AtLetters(std::function<bool(char32_t)> matches, Delimiter delimiter) {
  return [matches = std::move(matches), delimiter](Word word, WordSink sink) {
    Runs runs;
    for (uint32_t i = 0; i < word.size(); ++i) {
      const bool is_match = matches(word[i].code);
      if (is_match || runs.empty() || runs.back().is_match)
        runs.push_back({i, i, is_match});
      ++runs.back().end;
    }
    return GiveRuns(word, runs, delimiter, sink);
  };
}

absl::StatusOr<Step> ReadSplit(const Json& json) {
  ASSIGN_OR_RETURN(const TextPattern pattern,
                   TextPattern::Read(json["pattern"]));
  ASSIGN_OR_RETURN(const Delimiter delimiter, ReadDelimiter(json["behavior"]));
  return [pattern, delimiter, inverts = json["invert"].Bool(false)](
             Word word, WordSink sink) {
    ASSIGN_OR_RETURN(Runs runs, pattern.Cut(word));
    for (LetterRun& run : runs) run.is_match ^= inverts;
    return GiveRuns(word, runs, delimiter, sink);
  };
}

absl::StatusOr<Step> ReadMetaspace(const Json& json) {
  const std::u32string marker = CodesOf(json["replacement"].String());
  const std::string scheme = json["add_prefix_space"].Bool(true)
                                 ? json["prepend_scheme"].String("always")
                                 : "never";
  if (marker.size() != 1 ||
      (scheme != "always" && scheme != "first" && scheme != "never")) {
    return Invalid(json.key_path(),
                   " needs a replacement of one character, and a "
                   "prepend_scheme of always, first or never");
  }
  const char32_t space = marker[0];
  const Step split = AtLetters([space](char32_t code) { return code == space; },
                               Delimiter::kMergedWithNext);
  return [=, splits = json["split"].Bool(true)](Word word, WordSink sink) {
    Letters marked;
    const auto [code, begin, end] = word.front();
    if (code != ' ' && code != space &&
        (scheme == "always" || (scheme == "first" && begin == 0)))
      marked.push_back({space, begin, end});
    for (const Letter& letter : word)
      marked.push_back(
          {letter.code == ' ' ? space : letter.code, letter.begin, letter.end});
    return splits ? split(marked, sink) : sink(marked);
  };
}

// The length of the first word by GPT-2's pattern:
// 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
size_t LengthOfByteLevelWord(Word text) {
  for (const std::u32string_view ending :
       {U"'s", U"'t", U"'re", U"'ve", U"'m", U"'ll", U"'d"}) {
    if (text.size() >= ending.size() &&
        std::ranges::equal(text.first(ending.size()), ending, {},
                           &Letter::code))
      return ending.size();
  }
  enum Class : uint8_t { kSpace, kLetter, kNumber, kOther };
  const auto class_at = [&](size_t i) {
    const char32_t code = text[i].code;
    if (unicode::IsSpace(code)) return kSpace;
    if (unicode::IsLetter(code)) return kLetter;
    return unicode::IsNumber(code) ? kNumber : kOther;
  };
  size_t end = text.size() > 1 && text[0].code == ' ' ? 1 : 0;
  const Class first = class_at(end);
  while (end < text.size() && class_at(end) == first) ++end;
  // The last space goes with what follows.
  return first == kSpace && end > 1 && end < text.size() ? end - 1 : end;
}

// A byte that prints stands for itself. The others follow 255, in order.
constexpr std::array<char32_t, 256> kByteLetters = [] {
  std::array<char32_t, 256> letters = {};
  char32_t next = letters.size();
  for (char32_t byte = 0; byte < letters.size(); ++byte) {
    const bool prints =
        (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
    letters[byte] = prints ? byte : next++;
  }
  return letters;
}();
static_assert(kByteLetters[' '] == kByteLevelSpace);

Step ByteLevel(bool adds_space, bool splits) {
  return [=](Word text, WordSink sink) {
    Letters spaced;
    if (adds_space && text[0].code != ' ') {
      spaced.push_back({U' ', text[0].begin, text[0].end});
      spaced.insert(spaced.end(), text.begin(), text.end());
      text = spaced;
    }
    for (Letters bytes; !text.empty(); bytes.clear()) {
      const size_t length = splits ? LengthOfByteLevelWord(text) : text.size();
      for (const Letter& letter : text.first(length)) {
        for (const uint8_t byte : Utf8Of({&letter, 1}))
          bytes.push_back({kByteLetters[byte], letter.begin, letter.end});
      }
      RETURN_IF_ERROR(sink(bytes));
      text = text.subspan(length);
    }
    return absl::OkStatus();
  };
}

absl::StatusOr<Step> ReadStep(const std::string& type, const Json& json,
                              const TokenizerOverrides& overrides) {
  if (type == "WhitespaceSplit")
    return AtLetters(unicode::IsSpace, Delimiter::kRemoved);
  if (type == "Whitespace")
    return AtLetters(unicode::IsOfWord, Delimiter::kContiguous);
  if (type == "Punctuation" || type == "BertPreTokenizer") {
    ASSIGN_OR_RETURN(const Delimiter delimiter,
                     ReadDelimiter(json["behavior"]));
    return AtLetters(unicode::IsPunctuation, delimiter);
  }
  if (type == "Digits") {
    return AtLetters(unicode::IsNumber, json["individual_digits"].Bool(false)
                                            ? Delimiter::kIsolated
                                            : Delimiter::kContiguous);
  }
  if (type == "Split") return ReadSplit(json);
  if (type == "Metaspace") return ReadMetaspace(json);
  if (type == "ByteLevel") {
    return ByteLevel(overrides.add_prefix_space.value_or(
                         json["add_prefix_space"].Bool(true)),
                     json["use_regex"].Bool(true));
  }
  return Unsupported(json.key_path(), " has the type \"", type,
                     "\", which is not supported");
}

void Flatten(const Json& json, std::vector<Json>& steps) {
  if (json["type"].String() != "Sequence") return steps.push_back(json);
  for (const Json& item : json["pretokenizers"].Items()) Flatten(item, steps);
}

}  // namespace

absl::StatusOr<PreTokenizer> PreTokenizer::Read(
    const Json& json, const TokenizerOverrides& overrides) {
  std::vector<Json> stated;
  if (!json.is_null()) Flatten(json, stated);
  const auto type_of = [](const Json& step) { return step["type"].String(); };
  if (stated.size() > kMaxSteps ||
      std::ranges::count(stated, "ByteLevel", type_of) > 1)
    return Invalid("pre_tokenizer may have ", kMaxSteps,
                   " steps, and one ByteLevel among them");
  PreTokenizer made;
  for (const Json& step : stated) {
    const std::string type = type_of(step);
    made.is_byte_level_ |= type == "ByteLevel";
    if (type == "BertPreTokenizer" || type == "Whitespace")
      made.steps_.push_back(AtLetters(unicode::IsSpace, Delimiter::kRemoved));
    // transformers changes only a ByteLevel that stands alone.
    ASSIGN_OR_RETURN(
        made.steps_.emplace_back(),
        ReadStep(type, step,
                 stated.size() == 1 ? overrides : TokenizerOverrides()));
  }
  return made;
}

absl::Status PreTokenizer::CutFrom(size_t step, Word text,
                                   WordSink sink) const {
  if (text.empty()) return absl::OkStatus();
  if (step == steps_.size()) return sink(text);
  return steps_[step](text,
                      [&](Word word) { return CutFrom(step + 1, word, sink); });
}

}  // namespace inferry
