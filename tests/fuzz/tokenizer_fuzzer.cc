// An input is a folder with a tokenizer.json or a vocab.txt, and the file
// "text". With the file "long", that text is also repeated until the tokenizer
// tries its start alone.

#include <algorithm>
#include <tuple>

#include "engine/base/status.h"
#include "engine/base/text_file.h"
#include "engine/import/hub/tokenizer_files.h"
#include "tests/fuzz/support/exercise.h"
#include "tests/fuzz/support/folder.h"
#include "tests/fuzz/support/libfuzzer.h"
#include "tests/fuzz/support/mutation.h"

namespace inferry::fuzz {
namespace {

constexpr size_t kMostTokens = 12;
constexpr size_t kLongTextBytes = 9000;

absl::Status CheckTokens(const Tokenizer& tokenizer, const std::string& text) {
  ASSIGN_OR_RETURN(const TextTokens tokens,
                   tokenizer.Split(text, SIZE_MAX, OffsetUnit::kBytes));
  for (const TextToken& token : tokens) {
    Require(token.id >= 0 && token.id < tokenizer.id_count(),
            "ids are in range");
    Require(token.begin <= token.end && token.end <= text.size(),
            "tokens lie in the text");
  }
  const Framing& framing = tokenizer.framing();
  for (const bool cuts_start : {false, true}) {
    Require(framing.Frame(tokens, tokens, {kMostTokens, cuts_start})
                    .tokens.size() ==
                std::max(framing.FrameSize(true),
                         std::min(kMostTokens,
                                  framing.FrameSize(true) + 2 * tokens.size())),
            "a pair is cut to the limit");
  }
  const FramedTokens framed = framing.Frame(tokens, std::nullopt, {});
  if (const auto inside = framing.Inside(framed.tokens))
    Require(inside->size() == tokens.size(), "a frame comes off again");
  return absl::OkStatus();
}

absl::Status CheckStart(const Tokenizer& tokenizer, const std::string& piece) {
  std::string text;
  while (!piece.empty() && text.size() < kLongTextBytes) text += piece;
  ASSIGN_OR_RETURN(const TextTokens all, tokenizer.Split(text));
  ASSIGN_OR_RETURN(const TextTokens start, tokenizer.Split(text, kMostTokens));
  const auto fields = [](const TextToken& token) {
    return std::tuple(token.id, token.begin, token.end, token.word);
  };
  Require(start.size() >= std::min(kMostTokens, all.size()) &&
              std::ranges::mismatch(start, all, {}, fields, fields).in1 ==
                  start.end(),
          "stopping early changes no token");
  return absl::OkStatus();
}

absl::Status Tokenize(Files files) {
  const std::string bytes = files["text"];
  const bool is_long = files.contains("long");
  files.erase("text");
  const Folder written(files);
  HubFolder folder(written.path());
  ASSIGN_OR_RETURN(const Json config,
                   folder.ReadObject("tokenizer_config.json"));
  ASSIGN_OR_RETURN(
      const auto tokenizer,
      ReadTokenizer(folder, config, "bert", /*lowercases_first=*/false));
  if (!IsUtf8(bytes))
    Require(!tokenizer->Split(bytes).ok(), "bad UTF-8 is refused");
  const std::string text = Utf8Of(LettersOf(bytes));
  RETURN_IF_ERROR(CheckTokens(*tokenizer, text));
  return is_long ? CheckStart(*tokenizer, text) : absl::OkStatus();
}

}  // namespace
}  // namespace inferry::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  inferry::fuzz::CheckNotOurFault(inferry::fuzz::Tokenize(
      inferry::fuzz::Unbundle({reinterpret_cast<const char*>(data), size})));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned int seed) {
  return inferry::fuzz::Mutate(data, size, max_size, seed,
                               inferry::fuzz::ChangeOneFile);
}
