// tokenizer_probe FOLDER MODEL_TYPE MAX_TOKENS
//
// Reads texts from standard input, each as a 32-bit length and its bytes, with
// the byte 0xFF between the halves of a pair. For each it writes 32-bit
// numbers: the count of tokens, and then each one's id, type, begin and end.

#include <iostream>
#include <string>

#include "absl/strings/numbers.h"
#include "engine/base/status.h"
#include "engine/import/hub/tokenizer_files.h"
#include "engine/text/text_preparer.h"

namespace inferry {
namespace {

void Write(std::initializer_list<uint32_t> numbers) {
  std::cout.write(
      reinterpret_cast<const char*>(numbers.begin()),
      static_cast<std::streamsize>(numbers.size() * sizeof(uint32_t)));
}

absl::Status Probe(const std::string& path, const std::string& model_type,
                   int64_t max_tokens) {
  HubFolder folder(path);
  ASSIGN_OR_RETURN(const Json config,
                   folder.ReadObject("tokenizer_config.json"));
  TextSpec spec = {.max_tokens = max_tokens,
                   .cuts_start = config["truncation_side"].String() == "left"};
  ASSIGN_OR_RETURN(spec.tokenizer, ReadTokenizer(folder, config, model_type,
                                                 /*lowercases_first=*/false));
  for (uint32_t size = 0;
       std::cin.read(reinterpret_cast<char*>(&size), sizeof(size));) {
    std::string text(size, '\0');
    std::cin.read(text.data(), size);
    const size_t half = text.find('\xFF');
    TextInput input = {text.substr(0, half)};
    if (half != std::string::npos) input.pair = text.substr(half + 1);
    ASSIGN_OR_RETURN(const std::vector<PreparedText> prepared,
                     PrepareTexts(spec, {}, {.items = {input}}));
    Write({static_cast<uint32_t>(prepared[0].extent().tokens)});
    for (const TextToken& token : prepared[0].framed.tokens)
      Write({static_cast<uint32_t>(token.id), token.type, token.begin,
             token.end});
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace inferry

int main(int argc, char** argv) {
  int64_t max_tokens = 0;
  if (argc != 4 || !absl::SimpleAtoi(argv[3], &max_tokens)) return 2;
  std::ios::sync_with_stdio(false);
  const absl::Status status = inferry::Probe(argv[1], argv[2], max_tokens);
  std::cerr << status.message();
  return status.ok() ? 0 : 1;
}
