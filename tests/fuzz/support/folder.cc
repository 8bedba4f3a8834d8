#include "tests/fuzz/support/folder.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "engine/base/file.h"

namespace inferry::fuzz {
namespace {

bool IsPlainPart(absl::string_view name) {
  return !name.empty() && name.size() < 64 && name[0] != '.' &&
         std::ranges::all_of(
             name,
             [](char c) {
               return absl::ascii_isalnum(c) || c == '.' || c == '-' ||
                      c == '_';
             });
}

bool IsPlain(absl::string_view name) {
  const size_t slash = name.find('/');
  return IsPlainPart(name.substr(0, slash)) &&
         (slash == absl::string_view::npos ||
          IsPlainPart(name.substr(slash + 1)));
}

}  // namespace

Files Unbundle(absl::string_view input) {
  Files files;
  for (const absl::string_view part : absl::StrSplit(input, kFileMark)) {
    std::pair<std::string, std::string> file =
        absl::StrSplit(part, absl::MaxSplits('\n', 1));
    if (IsPlain(file.first)) files.insert(std::move(file));
  }
  return files;
}

Folder::Folder(const Files& files) {
  std::string name = std::filesystem::temp_directory_path() / "fuzz-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) std::abort();
  path_ = name;
  for (const auto& [file, bytes] : files) {
    const std::filesystem::path parent = (path_ / file).parent_path();
    if (std::filesystem::is_regular_file(parent)) continue;
    std::filesystem::create_directory(parent);
    if (!WriteFile(path_ / file, bytes).ok()) std::abort();
  }
}

Folder::~Folder() { std::filesystem::remove_all(path_); }

}  // namespace inferry::fuzz
