// An input is a repository's configs, with its hf:// name in the file "address"
// and the hub's list of its files in "listing". Nothing is downloaded.

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "engine/base/status.h"
#include "engine/download/needed_files.h"
#include "tests/fuzz/support/exercise.h"
#include "tests/fuzz/support/folder.h"
#include "tests/fuzz/support/libfuzzer.h"
#include "tests/fuzz/support/mutation.h"

namespace inferry::fuzz {
namespace {

// Each of these names becomes a path in the cache.
void RequireInside(const std::string& name) {
  const std::string path = std::filesystem::path("/cache") / name;
  Require(path.starts_with("/cache/") && !path.ends_with("/") &&
              path == std::filesystem::path(path.c_str()).lexically_normal(),
          "a name stays inside its folder");
}

absl::Status ChooseFiles(Files files) {
  if (const auto name = HubName::Parse(files["address"]); name.ok()) {
    RequireInside(name->repository());
    RequireInside(name->revision);
  }
  HubFiles listed;
  RETURN_IF_ERROR(AddListedFiles(files["listing"], listed));
  for (const auto& [path, file] : listed) {
    RequireInside(path);
    Require(std::ranges::all_of(file.checksum, absl::ascii_isxdigit),
            "a checksum is hexadecimal");
  }
  const Folder folder(files);
  return FetchNeededFiles(listed, folder.path(),
                          [&](const std::string& name) {
                            Require(listed.contains(name),
                                    "only listed files are fetched");
                            return absl::OkStatus();
                          })
      .status();
}

}  // namespace
}  // namespace inferry::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  inferry::fuzz::CheckNotOurFault(inferry::fuzz::ChooseFiles(
      inferry::fuzz::Unbundle({reinterpret_cast<const char*>(data), size})));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned int seed) {
  return inferry::fuzz::Mutate(data, size, max_size, seed,
                               inferry::fuzz::ChangeOneFile);
}
