// SentencePiece's subwords: the cut whose pieces have the highest total score.

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/text/tokenizer/subwords.h"

namespace inferry {
namespace {

// How far an unknown letter scores below the worst piece.
constexpr double kUnknownPenalty = 10;
// As a Pacer counts it.
constexpr int64_t kLetterWork = 64;

// `tokenizers` reads a number as its digits, rounded to a double, over a power
// of ten. That can be off in the last bit, which decides between cuts that tie.
double AsThePackageReadsIt(double score) {
  std::array<char, 32> text = {};
  const auto [end, error] = std::to_chars(
      text.begin(), text.end(), std::abs(score), std::chars_format::fixed);
  if (error != std::errc() || std::abs(score) < 1e-3 || std::abs(score) > 1e15)
    return score;
  uint64_t digits = 0;
  double power = 0;  // Until the point.
  for (const char c : std::span(text.begin(), end)) {
    power = c == '.' ? 1 : power * 10;
    if (c != '.') digits = digits * 10 + (c - '0');
  }
  return std::copysign(static_cast<double>(digits) / std::max(power, 1.0),
                       score);
}

class Unigram final : public SubwordModel {
 public:
  Unigram(PieceTrie vocabulary, std::vector<double> scores, int32_t unknown,
          bool falls_back_on_bytes)
      : SubwordModel(std::move(vocabulary)),
        scores_(std::move(scores)),
        unknown_(unknown),
        unknown_score_(std::ranges::min(scores_) - kUnknownPenalty),
        falls_back_on_bytes_(falls_back_on_bytes) {}

  absl::Status Cut(Word word, std::vector<Subword>& subwords) const override {
    ASSIGN_OR_RETURN(const std::vector<Ending> best, BestEndings(word));
    for (auto end = static_cast<uint32_t>(word.size()); end > 0;
         end = subwords.back().begin) {
      Subword last = {best[end].id, best[end].begin, end};
      while (last.id == unknown_ && best[last.begin].id == unknown_)
        last.begin = best[last.begin].begin;
      AddBackwards(word, last, subwords);
    }
    std::ranges::reverse(subwords);
    return absl::OkStatus();
  }

 private:
  // The last piece of the best cut of a word's first letters.
  struct Ending {
    double score = 0;
    uint32_t begin = 0;
    int32_t id = -1;
  };

  absl::StatusOr<std::vector<Ending>> BestEndings(Word word) const {
    std::vector<Ending> best(word.size() + 1);
    Pacer pacer;
    for (uint32_t begin = 0; begin < word.size(); ++begin) {
      const auto offer = [&](size_t length, int32_t id, double score) {
        Ending& ending = best[begin + length];
        score += best[begin].score;
        if (ending.id < 0 || score > ending.score) ending = {score, begin, id};
      };
      bool is_known = false;
      pieces().ForEachPrefix(word.subspan(begin),
                             [&](size_t length, int32_t id) {
                               is_known |= length == 1;
                               offer(length, id, scores_[id]);
                             });
      if (!is_known) offer(1, unknown_, unknown_score_);
      RETURN_IF_ERROR(pacer.Spend(kLetterWork));
    }
    return best;
  }

  void AddBackwards(Word word, Subword subword,
                    std::vector<Subword>& subwords) const {
    if (subword.id != unknown_) return subwords.push_back(subword);
    const Word letters =
        word.subspan(subword.begin, subword.end - subword.begin);
    const std::optional<int32_t> whole = pieces().Find(CodesOf(letters));
    const auto bytes =
        !whole && falls_back_on_bytes_ ? SpellInBytes(letters) : std::nullopt;
    const std::vector<int32_t> ids =
        bytes.value_or(std::vector{whole.value_or(unknown_)});
    for (size_t i = ids.size(); i-- > 0;)
      subwords.push_back({ids[i], subword.begin, subword.end});
  }

  std::vector<double> scores_;
  int32_t unknown_;
  double unknown_score_;
  bool falls_back_on_bytes_;
};

}  // namespace

MadeSubwordModel ReadUnigram(const Json& model) {
  PieceTrie pieces;
  std::vector<double> scores;
  Pacer pacer;
  for (const Json& entry : model["vocab"].Items()) {
    const std::vector<Json> parts = entry.Items();
    if (parts.size() != 2)
      return Invalid(entry.key_path(), " must be a token and its score");
    RETURN_IF_ERROR(pieces.Add(CodesOf(parts[0].String()),
                               static_cast<int32_t>(scores.size())));
    scores.push_back(AsThePackageReadsIt(parts[1].Number(0)));
    RETURN_IF_ERROR(pacer.Spend(8 * kLetterWork));
  }
  ASSIGN_OR_RETURN(const int32_t unknown, ReadTokenId(model["unk_id"]));
  if (unknown >= std::ssize(scores))
    return Invalid("model.unk_id is ", unknown, ", but the vocabulary has ",
                   scores.size(), " tokens");
  return std::make_unique<Unigram>(std::move(pieces), std::move(scores),
                                   unknown, model["byte_fallback"].Bool(false));
}

}  // namespace inferry
