// A folder of files, from one input.

#ifndef TESTS_FUZZ_SUPPORT_FOLDER_H_
#define TESTS_FUZZ_SUPPORT_FOLDER_H_

#include <filesystem>
#include <map>
#include <string>

#include "absl/strings/string_view.h"

namespace inferry::fuzz {

using Files = std::map<std::string, std::string>;

inline constexpr const char* kFileMark = "\n==== ";

// Each file follows kFileMark, its name and a newline. One whose name is not
// plain, or is more than one folder deep, is left out.
Files Unbundle(absl::string_view input);

// A temporary folder that holds `files` while it lives.
class Folder {
 public:
  explicit Folder(const Files& files);
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace inferry::fuzz

#endif  // TESTS_FUZZ_SUPPORT_FOLDER_H_
