// Usage: inferry_nvrtc_check DIR
// Compiles each DIR/*.c, a kernel's source without the dialect, as the CUDA
// driver would for an A100 and an H100. Needs no GPU.

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <iterator>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "engine/backends/gpu/cuda/compiler.h"
#include "engine/base/status.h"

namespace inferry::gpu::cuda {
namespace {

namespace fs = std::filesystem;

// A generated kernel need not use all that it is given. 177 is "declared but
// never referenced", and 550 "set but never used".
bool IsSeriousWarning(absl::string_view line) {
  return (absl::StrContains(line, ": warning") ||
          absl::StrContains(line, "ptxas warning")) &&
         !absl::StrContains(line, "#177-D") &&
         !absl::StrContains(line, "#550-D");
}

absl::Status CheckFile(const Compiler& compiler, const fs::path& path) {
  std::ifstream file(path);
  const std::string source(std::istreambuf_iterator<char>(file), {});
  if (source.empty()) return Invalid("it is empty, or cannot be read");
  ASSIGN_OR_RETURN(const Compiler::Output output, compiler.Compile(source));
  for (const absl::string_view line : absl::StrSplit(output.warnings, '\n')) {
    if (IsSeriousWarning(line)) return Invalid("\n", output.warnings);
  }
  return absl::OkStatus();
}

// What went wrong, if anything.
std::string CheckFiles(int capability, const std::vector<fs::path>& paths) {
  const absl::StatusOr<Compiler> compiler = Compiler::For(capability);
  if (!compiler.ok()) return absl::StrCat(compiler.status().message(), "\n");
  std::string report;
  for (const fs::path& path : paths) {
    if (const absl::Status status = CheckFile(*compiler, path); !status.ok()) {
      absl::StrAppend(&report, path.string(), " for sm_", capability, ": ",
                      status.message(), "\n");
    }
  }
  return report;
}

absl::Status CheckFolder(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".c") paths.push_back(entry.path());
  }
  if (paths.empty()) return Invalid(folder.string(), " holds no kernel source");
  std::ranges::sort(paths);

  auto for_ampere = std::async(std::launch::async, CheckFiles, 80, paths);
  const std::string for_hopper = CheckFiles(90, paths);
  const std::string report = for_ampere.get() + for_hopper;
  if (!report.empty()) return Invalid(report);
  std::cout << paths.size() << " kernels compile for sm_80 and sm_90\n";
  return absl::OkStatus();
}

}  // namespace
}  // namespace inferry::gpu::cuda

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "Usage: inferry_nvrtc_check DIR\n";
    return 2;
  }
  const absl::Status status = inferry::CatchExceptions(
      [&] { return inferry::gpu::cuda::CheckFolder(argv[1]); });
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
