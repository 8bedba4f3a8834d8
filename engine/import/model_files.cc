#include "engine/import/model_files.h"

#include <algorithm>
#include <array>
#include <functional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/import/hub/safetensors.h"
#include "engine/import/mxnet/file_names.h"
#include "engine/import/native/native_file.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kSniffedBytes = 64;
constexpr uint64_t kMaxRefBytes = 256;
constexpr size_t kMaxListedFiles = 20;
constexpr absl::string_view kGzipSignature = "\x1F\x8B\x08";

struct ForeignKind {
  size_t offset;
  absl::string_view signature;
  const char* description;
};

// No ONNX, safetensors or MXNet file starts like any of these.
constexpr auto kForeignKinds = std::to_array<ForeignKind>({
    {0, "version https://git-lfs",
     "a Git LFS pointer; fetch the real file with `git lfs pull`"},
    {0, "PK\x03\x04",
     "a ZIP archive, such as a PyTorch checkpoint; export the model to ONNX"},
    {0, "\x80\x02\x8A\x0A", "a PyTorch pickle; export the model to ONNX"},
    {0, "\x80\x04\x95", "a Python pickle; export the model to ONNX"},
    {0, "\x80\x05\x95", "a Python pickle; export the model to ONNX"},
    {0, "\x89HDF", "a Keras HDF5 file; export the model to ONNX"},
    {4, "TFL3", "a TFLite model; end its name with .tflite"},
    {0, "GGUF", "a GGUF file; export the model to ONNX"},
    {0, kGzipSignature, "a gzip archive; unpack it first"},
    {0, "<!DOCTYPE", "a web page; download the raw file instead"},
    {0, "<!doctype", "a web page; download the raw file instead"},
    {0, "<html", "a web page; download the raw file instead"},
    {0, "\x89PNG", "a PNG picture"},
    {0, "\xFF\xD8\xFF", "a JPEG picture"},
});

// Sorted, and without hidden files, such as macOS's "._model.onnx".
std::vector<fs::path> FilesIn(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    if (!absl::StartsWith(entry->path().filename().string(), "."))
      files.push_back(entry->path());
  }
  std::ranges::sort(files);
  return files;
}

std::string Listing(const std::vector<fs::path>& files,
                    const fs::path& folder) {
  std::vector<std::string> names;
  for (const fs::path& file : files) {
    names.push_back(names.size() < kMaxListedFiles
                        ? file.lexically_relative(folder)
                        : "...");
    if (names.size() > kMaxListedFiles) break;
  }
  return absl::StrJoin(names, ", ");
}

absl::Status NoModelIn(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator readable(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), folder.string());
  const std::vector<fs::path> files = FilesIn(folder);
  return absl::NotFoundError(absl::StrCat(
      folder.string(),
      " holds no model: expected an .onnx file, a .tflite file, config.json "
      "with "
      "model.safetensors, PREFIX-symbol.json or model.tar.gz, but ",
      files.empty() ? "it is empty" : "it has " + Listing(files, folder)));
}

// Among files of one format, of which there are some.
absl::StatusOr<fs::path> ChooseAmong(const std::vector<fs::path>& files,
                                     const fs::path& folder) {
  if (files.size() == 1) return files[0];
  // Its neighbours are by convention its quantized or half-precision variants.
  for (const fs::path& file : files) {
    if (absl::EqualsIgnoreCase(file.stem().string(), "model")) return file;
  }
  return Invalid(folder.string(), " holds several models (",
                 Listing(files, folder),
                 "); give the path of one, or name it in inferry.json, as in "
                 "{\"model_file\": \"",
                 Listing({files[0]}, folder), "\"}");
}

absl::StatusOr<fs::path> FindMxnetFile(const fs::path& folder) {
  const std::vector<std::string> names = NamesIn(folder);
  const absl::StatusOr<std::string> symbol = mxnet_import::ChooseSymbol(names);
  if (symbol.ok()) return folder / *symbol;
  if (!absl::IsNotFound(symbol.status())) {
    return Invalid(folder.string(), " ", symbol.status().message(),
                   "; give the path of one, or name it as model_file in "
                   "inferry.json");
  }
  for (const std::string& name : names) {
    const std::string stem = mxnet_import::StemOfArchive(name).value_or("");
    if (absl::EqualsIgnoreCase(stem, "model")) return PathInside(folder, name);
  }
  return NoModelIn(folder);
}

}  // namespace

bool HasExtension(const fs::path& file, const char* extension) {
  return absl::EqualsIgnoreCase(file.extension().string(), extension);
}

std::vector<std::string> NamesIn(const fs::path& folder) {
  std::vector<std::string> names;
  for (const fs::path& file : FilesIn(folder.empty() ? "." : folder))
    names.push_back(file.filename());
  return names;
}

int64_t VersionNumber(const std::string& text) {
  int64_t number = -1;
  return absl::SimpleAtoi(text, &number) && absl::StrCat(number) == text &&
                 number >= 0
             ? number
             : -1;
}

std::vector<std::string> VersionFolders(const fs::path& folder) {
  std::vector<std::string> names = NamesIn(folder);
  std::erase_if(names, [&](const std::string& name) {
    return VersionNumber(name) < 0 || !IsFolder(folder / name);
  });
  if (!names.empty() && !absl::IsNotFound(FindModelFile(folder).status()))
    return {};
  return names;
}

bool IsMxnetFile(const fs::path& file) {
  return mxnet_import::PrefixOfSymbol(file.filename()) ||
         mxnet_import::StemOfArchive(file.filename());
}

bool IsTfliteFile(const fs::path& file) {
  return HasExtension(file, ".tflite") || HasExtension(file, ".lite");
}

fs::path FollowPrefix(const fs::path& path) {
  const auto params = mxnet_import::ParseParamsName(path.filename());
  std::error_code error;
  if (!params && fs::exists(fs::symlink_status(path, error))) return path;
  const std::string prefix = params ? params->prefix : path.filename().string();
  const fs::path folder = path.parent_path();
  for (const std::string& name : NamesIn(folder)) {
    if (mxnet_import::PrefixOfSymbol(name) == prefix) return folder / name;
  }
  return params ? folder / (prefix + mxnet_import::kSymbolSuffix) : path;
}

std::vector<fs::path> OnnxFilesIn(const fs::path& folder) {
  std::vector<fs::path> files = FilesIn(folder);
  std::erase_if(
      files, [](const fs::path& file) { return !HasExtension(file, ".onnx"); });
  return files;
}

fs::path FollowHubCache(const fs::path& folder) {
  const auto ref = PathInside(folder, "refs/main");
  if (!ref.ok() || !PathInside(folder, "snapshots").ok()) return folder;
  const std::string commit = ReadFile(*ref, kMaxRefBytes).value_or("");
  const auto snapshot = PathInside(
      folder / "snapshots", std::string(absl::StripAsciiWhitespace(commit)));
  return snapshot.ok() ? fs::path(*snapshot) : folder;
}

absl::StatusOr<fs::path> FindModelFile(const fs::path& folder) {
  std::vector<fs::path> files = OnnxFilesIn(folder);
  if (files.empty()) {
    files = OnnxFilesIn(folder / "onnx");
    if (!files.empty()) RETURN_IF_ERROR(PathInside(folder, "onnx").status());
  }
  if (!files.empty()) return ChooseAmong(files, folder);
  for (const std::string& name :
       std::array<std::string, 3>{absl::StrCat("model", kNativeExtension),
                                  "model.safetensors", kShardListName}) {
    std::error_code error;
    if (fs::exists(fs::symlink_status(folder / name, error)))
      return PathInside(folder, name);
  }
  absl::StatusOr<fs::path> checkpoint = FindMxnetFile(folder);
  if (!absl::IsNotFound(checkpoint.status())) return checkpoint;
  files = FilesIn(folder);
  std::erase_if(files, std::not_fn(IsTfliteFile));
  return files.empty() ? checkpoint : ChooseAmong(files, folder);
}

absl::Status CheckFileKind(const fs::path& file) {
  std::error_code error;
  if (fs::is_symlink(file, error) && !fs::exists(file, error)) {
    return absl::NotFoundError(absl::StrCat(
        file.string(), " is a link to ", fs::read_symlink(file, error).string(),
        ", which is missing; copy or mount the files that links point to as "
        "well"));
  }
  const bool may_name_repository =
      std::distance(file.begin(), file.end()) == 2 ||
      file.native().starts_with("https:");
  if (may_name_repository && file.is_relative() &&
      !fs::exists(file.parent_path(), error)) {
    return absl::NotFoundError(absl::StrCat(
        FileSize(file).status().message(),
        "; for a model on the Hugging Face hub, write hf://OWNER/NAME"));
  }
  ASSIGN_OR_RETURN(const uint64_t size, FileSize(file));
  if (size == 0) return Invalid(file.string(), " is empty");
  std::string start(std::min(size, kSniffedBytes), '\0');
  RETURN_IF_ERROR(
      ReadFileRange(file, 0, std::as_writable_bytes(std::span(start))));
  if (mxnet_import::StemOfArchive(file.filename()) &&
      absl::StartsWith(start, kGzipSignature)) {
    return absl::OkStatus();
  }
  if (IsTfliteFile(file) && absl::ClippedSubstr(start, 4, 4) == "TFL3")
    return absl::OkStatus();
  for (const ForeignKind& kind : kForeignKinds) {
    if (absl::StartsWith(absl::ClippedSubstr(start, kind.offset),
                         kind.signature)) {
      return Invalid(file.string(),
                     " is not a model that Inferry reads: it looks like ",
                     kind.description);
    }
  }
  if (HasExtension(file, ".onnx") || HasExtension(file, ".safetensors") ||
      file.filename() == kShardListName ||
      HasExtension(file, kNativeExtension) || IsMxnetFile(file) ||
      IsTfliteFile(file) || mxnet_import::ParseParamsName(file.filename())) {
    return absl::OkStatus();
  }
  return Invalid(
      file.string(),
      " is not a model that Inferry reads: expected an .onnx file, "
      "a .tflite file, an MXNet prefix or .tar.gz, or a model's folder");
}

}  // namespace inferry
