#include "server/access/token_file.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <chrono>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "engine/base/status.h"
#include "engine/base/text_file.h"
#include "server/base/log.h"

namespace inferry {
namespace {

constexpr uint64_t kMaxFileBytes = 1 << 20;
// A gap may have begun one pause before it was seen.
constexpr auto kLongestGap = std::chrono::seconds(2) - TokenFile::kRefreshPause;

}  // namespace

TokenFile::Digest TokenFile::DigestOf(absl::string_view token) {
  Digest digest = {};
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(),
         digest.data());
  return digest;
}

absl::StatusOr<std::unique_ptr<TokenFile>> TokenFile::Open(std::string path) {
  std::unique_ptr<TokenFile> file(new TokenFile(std::move(path)));
  Reading reading = file->Read();
  RETURN_IF_ERROR(reading.fault);
  file->Set(std::move(reading.tokens));
  return file;
}

bool TokenFile::Has(const Digest& digest) const {
  const std::lock_guard lock(mutex_);
  // Counting, unlike finding, does not stop at a match.
  return std::ranges::count_if(tokens_, [&](const Digest& known) {
           return CRYPTO_memcmp(known.data(), digest.data(), digest.size()) ==
                  0;
         }) > 0;
}

void TokenFile::Refresh(Clock::time_point now) {
  auto [tokens, fault] = Read();
  if (absl::IsResourceExhausted(fault)) {
    // Having no descriptor or memory to spare says nothing of the file.
    return warning_.Update(fault, "the previous tokens stay valid for now");
  }
  if (tokens.empty()) {
    if (!empty_since_) empty_since_ = now;
    if (now - *empty_since_ < kLongestGap) return;
    Set({});
    return warning_.Update(fault,
                           "all its tokens are rejected until it is fixed");
  }
  empty_since_.reset();
  if (!fault.ok()) {
    // What else is in a damaged file may never have been meant as a token.
    std::erase_if(tokens, [this](const Digest& token) {
      return !std::ranges::binary_search(tokens_, token);
    });
  }
  if (Set(std::move(tokens)) && fault.ok()) LogInfo("reloaded " + path_);
  warning_.Update(fault, "new tokens are ignored until it is fixed");
}

TokenFile::Reading TokenFile::Read() const {
  const absl::StatusOr<std::string> text =
      CatchExceptions([this] { return ReadTextFile(path_, kMaxFileBytes); });
  if (!text.ok()) return {.fault = text.status()};
  Reading reading;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(*text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.front() == '#') continue;
    if (std::ranges::all_of(line, absl::ascii_isgraph)) {
      reading.tokens.push_back(DigestOf(line));
    } else if (reading.fault.ok()) {
      reading.fault =
          Invalid(path_, ": line ", number, " must be one token of printable ",
                  "ASCII without spaces, or start with #");
    }
  }
  if (reading.tokens.empty())
    reading.fault.Update(Invalid(path_, ": it holds no token"));
  std::ranges::sort(reading.tokens);
  return reading;
}

bool TokenFile::Set(Digests tokens) {
  if (tokens == tokens_) return false;
  const std::lock_guard lock(mutex_);
  tokens_.swap(tokens);
  ++revision_;
  return true;
}

}  // namespace inferry
