#include "tests/fuzz/support/mutation.h"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tests/fuzz/support/folder.h"
#include "tests/fuzz/support/libfuzzer.h"

namespace inferry::fuzz {
namespace {

// What follows some colon, comma or bracket, up to the end of a JSON value.
absl::string_view AnyJsonValue(absl::string_view text, Random& random) {
  const size_t mark = text.find_first_of(":,[", random() % text.size());
  if (mark == absl::string_view::npos) return {};
  size_t end = mark + 1;
  bool is_quoted = false;
  for (int depth = 0; end < text.size(); ++end) {
    const char c = text[end];
    if (c == '\\') ++end;
    if (c == '"') is_quoted = !is_quoted;
    if (is_quoted) continue;
    if (c == '[' || c == '{') ++depth;
    if (c == ']' || c == '}') --depth;
    if (depth < 0 || (depth == 0 && (c == ',' || c == ':'))) break;
  }
  return text.substr(mark + 1, end - mark - 1);
}

}  // namespace

int64_t AwkwardInteger(Random& random) {
  if (random() % 2 == 0) return static_cast<int64_t>(random() % 12) - 3;
  constexpr auto kBits = std::to_array({8, 16, 20, 31, 32, 53, 62, 63, 63});
  const uint64_t power = uint64_t{1} << kBits[random() % kBits.size()];
  const uint64_t near = power + random() % 3 - 1;
  return static_cast<int64_t>(random() % 3 == 0 ? -near : near);
}

double AwkwardReal(Random& random) {
  using Limits = std::numeric_limits<double>;
  constexpr auto kReals =
      std::to_array<double>({0, 1e-40, 1e-9, 0.3, 1.5, 1e10, 3e38,
                             Limits::infinity(), Limits::quiet_NaN()});
  return kReals[random() % kReals.size()] * (random() % 3 == 0 ? -1 : 1);
}

bool ReplaceNumber(std::string& text, Random& random) {
  std::vector<size_t> starts;
  for (size_t at = 1;
       (at = text.find_first_of("-0123456789", at)) != std::string::npos;
       ++at) {
    if (absl::string_view(" \"([,:=").find(text[at - 1]) != std::string::npos)
      starts.push_back(at);
  }
  if (starts.empty()) return false;
  const size_t start = starts[random() % starts.size()];
  const size_t end = text.find_first_not_of("-+.e0123456789", start);
  text.replace(start, end - start,
               random() % 5 == 0 ? absl::StrCat(AwkwardReal(random))
                                 : absl::StrCat(AwkwardInteger(random)));
  return true;
}

bool ReplaceJsonValue(std::string& text, Random& random) {
  constexpr auto kValues = std::to_array<const char*>(
      {"null", "true", "false", "0", "[]", "{}", "[[]]", R"("")", R"(" ")",
       R"("\u0000")", R"("../a")", R"("\ud83d\ude42\u0301")"});
  if (text.empty()) return false;
  const absl::string_view old = AnyJsonValue(text, random);
  if (old.empty()) return false;
  std::string value(random() % 2 == 0 ? kValues[random() % kValues.size()]
                                      : AnyJsonValue(text, random));
  if (random() % 8 == 0) absl::StrAppend(&value, ",", old);
  text.replace(old.data() - text.data(), old.size(), value);
  return true;
}

void ChangeText(std::string& text, Random& random) {
  const auto way = random() % 3;
  if ((way == 0 && ReplaceNumber(text, random)) ||
      (way == 1 && ReplaceJsonValue(text, random)))
    return;
  const size_t size = text.size();
  text.resize(size + 64);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size,
                               text.size()));
}

bool ChangeOneFile(std::string& bundle, Random& random) {
  std::vector<std::string> parts = absl::StrSplit(bundle, kFileMark);
  if (parts.size() < 2) return false;
  std::string& part = parts[1 + random() % (parts.size() - 1)];
  const size_t start = part.find('\n') + 1;
  std::string content = part.substr(start);
  ChangeText(content, random);
  part.replace(start, std::string::npos, content);
  bundle = absl::StrJoin(parts, kFileMark);
  return true;
}

size_t Mutate(uint8_t* data, size_t size, size_t max_size, unsigned int seed,
              absl::FunctionRef<bool(std::string&, Random&)> change) {
  Random random(seed);
  std::string input(reinterpret_cast<const char*>(data), size);
  if (random() % 3 == 0 || !change(input, random) || input.size() > max_size)
    return LLVMFuzzerMutate(data, size, max_size);
  std::ranges::copy(input, data);
  return input.size();
}

}  // namespace inferry::fuzz
