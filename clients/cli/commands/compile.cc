#include <algorithm>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/commands/local_model.h"
#include "clients/cli/output/text.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/compile/compile_model.h"
#include "engine/import/model_files.h"
#include "engine/import/model_source.h"
#include "engine/model/config_file.h"
#include "engine/model/json.h"

namespace inferry::cli {
namespace {

namespace fs = std::filesystem;

// As LoadVersion takes them.
struct VersionPaths {
  std::string path;
  std::string folder;
};

VersionPaths HighestVersionOf(const fs::path& path) {
  const std::vector<std::string> versions = VersionFolders(path);
  if (!versions.empty())
    return {path / std::ranges::max(versions, {}, VersionNumber), path};
  const fs::path own = path.has_filename() ? path : path.parent_path();
  const bool is_version = std::ranges::count(VersionFolders(own.parent_path()),
                                             own.filename().string()) > 0;
  return {own, is_version ? fs::absolute(own).parent_path() : fs::path()};
}

bool IsPipeline(const fs::path& folder) {
  const absl::StatusOr<Json> config = Json::Read(folder / kConfigFileName);
  return config.ok() &&
         std::ranges::any_of(config->Keys(), [](const std::string& key) {
           return absl::EqualsIgnoreCase(key, "pipeline");
         });
}

// A pipeline or an ensemble has no weights of its own.
std::vector<VersionPaths> NetworksAt(const std::string& path) {
  std::vector<VersionPaths> networks;
  // Any other folder's model is one of its files too, as in a repository.
  const fs::path folder = FollowHubCache(path);
  if (FileSize(folder / kConfigFileName).ok() ||
      FileSize(folder / "config.json").ok() || !VersionFolders(path).empty())
    return {HighestVersionOf(path)};
  for (const std::string& name : NamesIn(path)) {
    VersionPaths version = HighestVersionOf(fs::path(path) / name);
    if (LooksLikeModel(version.path) && !IsPipeline(version.path) &&
        !IsPipeline(fs::path(path) / name))
      networks.push_back(std::move(version));
  }
  // It is a file, or its load says what is wrong with it.
  if (networks.empty()) networks.push_back({path});
  return networks;
}

absl::Status PrecompileOne(const VersionPaths& version, const Options& options,
                           const Context& context) {
  const auto start = std::chrono::steady_clock::now();
  ModelSources sources;
  ASSIGN_OR_RETURN(Model model, [&] {
    const ModelSources::Recording recording(sources);
    return LoadVersion(version.path, version.folder);
  }());
  VisionModel vision(model);
  const Context* const only = &context;
  const CompileOptions own = {
      .contexts = {&only, 1},
      .precision = model.precision.value_or(
          PrecisionNamed(options.precision).value_or(Precision::kF32)),
      .cache = options.cache,
      .warn = [&](const std::string& warning) {
        Warn(absl::StrCat(version.path, ": ", warning));
      }};
  ASSIGN_OR_RETURN(
      const CompiledModel compiled,
      Annotate(CompileModel(model, sources, vision, TextModel(model), own),
               version.path));
  RETURN_IF_ERROR(Annotate(compiled.cache.problem, version.path));
  std::cout << absl::StrFormat(
                   "%s: %s, %.1f MiB, %.2f s\n", Printable(version.path),
                   compiled.cache.kind == CacheOutcome::kReused
                       ? "in the cache already"
                       : "compiled",
                   static_cast<double>(
                       compiled.replicas[0].network->memory().weight_bytes) /
                       (1 << 20),
                   std::chrono::duration<double>(
                       std::chrono::steady_clock::now() - start)
                       .count())
            << std::flush;
  return absl::OkStatus();
}

}  // namespace

absl::Status Precompile(const Options& options) {
  if (options.cache.path.empty())
    return Invalid("there is no cache to fill; give --cache-dir a folder");
  ASSIGN_OR_RETURN(const auto context,
                   Context::Create({.threads = options.threads}));
  int failures = 0;
  const auto report = [&](const absl::Status& status) {
    if (status.ok()) return;
    std::cerr << ErrorLines(status.message());
    ++failures;
  };
  for (const std::string& given : options.paths) {
    const absl::StatusOr<std::string> path = LocalPathOf(given);
    report(path.status());
    if (!path.ok()) continue;
    for (const VersionPaths& version : NetworksAt(*path))
      report(PrecompileOne(version, options, *context));
  }
  if (failures == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(failures, failures == 1 ? " model was" : " models were",
                   " not compiled"));
}

}  // namespace inferry::cli
