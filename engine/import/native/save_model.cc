#include "engine/import/native/save_model.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/import/load_model.h"
#include "engine/import/native/config_text.h"
#include "engine/import/native/native_file.h"
#include "engine/model/config_file.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

// Absolute, with links followed and no last slash.
fs::path Resolved(const std::string& folder) {
  std::error_code error;
  const fs::path path =
      fs::weakly_canonical(fs::absolute(folder, error), error);
  if (error) return folder;
  return path.has_filename() ? path : path.parent_path();
}

absl::Status CannotMake(const std::string& folder, int error_number) {
  return absl::ErrnoToStatus(error_number, "cannot make the folder " + folder);
}

// The file must reach the disk before the name that promises it does.
absl::Status WriteDurably(const fs::path& path, const std::string& bytes) {
  RETURN_IF_ERROR(WriteFile(path, bytes));
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const int error_number = file < 0 || fsync(file) != 0 ? errno : 0;
  if (file >= 0) close(file);
  return absl::ErrnoToStatus(error_number, path.string());
}

// The tokenizer and the rest stay as their makers wrote them.
absl::Status CopyTextFiles(const TextSpec& text, const fs::path& folder) {
  for (const std::string& name : text.files) {
    ASSIGN_OR_RETURN(const std::string bytes,
                     ReadFile(text.folder / name, UINT32_MAX));
    const fs::path copy = (folder / name).lexically_normal();
    std::error_code error;
    fs::create_directories(copy.parent_path(), error);
    RETURN_IF_ERROR(WriteDurably(copy, bytes));
  }
  return absl::OkStatus();
}

absl::Status WriteFiles(const Model& model, const fs::path& folder) {
  ASSIGN_OR_RETURN(const std::string bytes, EncodeNative(model));
  RETURN_IF_ERROR(
      WriteDurably(folder / absl::StrCat("model", kNativeExtension), bytes));
  if (model.text) RETURN_IF_ERROR(CopyTextFiles(*model.text, folder));
  return WriteDurably(folder / kConfigFileName, native::ConfigText(model));
}

absl::Status CheckLoadsAs(const Model& model, const fs::path& folder) {
  ASSIGN_OR_RETURN(const Model loaded, LoadModel(folder));
  if (loaded.image.has_value() == native::KeepsImageSettings(model) &&
      loaded.detector.has_value() == model.detector.has_value() &&
      (loaded.classifier || !model.classifier) &&
      loaded.text.has_value() == model.text.has_value() &&
      loaded.labels == model.labels) {
    return absl::OkStatus();
  }
  return absl::InternalError("its settings have changed");
}

}  // namespace

absl::Status CheckFolderIsFree(const std::string& folder) {
  const fs::path path = Resolved(folder);
  std::error_code error;
  if (fs::exists(fs::symlink_status(path, error)) &&
      !(IsFolder(path) && fs::is_empty(path, error))) {
    return absl::AlreadyExistsError(absl::StrCat(
        folder, " exists already and is never replaced; name a new folder"));
  }
  fs::path above = path.parent_path();
  while (above.has_relative_path() && !fs::exists(above, error))
    above = above.parent_path();
  if (access((above / ".").c_str(), W_OK) != 0)
    return CannotMake(folder, errno);
  return absl::OkStatus();
}

absl::Status SaveModel(const Model& model, const std::string& folder) {
  RETURN_IF_ERROR(CheckFolderIsFree(folder));
  const fs::path path = Resolved(folder);
  // Hidden, so that a server which watches the folder above passes it over.
  const fs::path draft =
      path.parent_path() /
      absl::StrCat(".draft-", getpid(), "-", std::random_device()());
  std::error_code error;
  if (!fs::create_directories(draft, error))
    return CannotMake(folder, error ? error.value() : EEXIST);
  const absl::Cleanup remove_draft = [&] { fs::remove_all(draft, error); };
  RETURN_IF_ERROR(WriteFiles(model, draft));
  RETURN_IF_ERROR(Annotate(CheckLoadsAs(model, draft),
                           "the saved model does not load as it should"));
  // This replaces nothing but an empty folder.
  fs::rename(draft, path, error);
  return error ? CannotMake(folder, error.value()) : absl::OkStatus();
}

}  // namespace inferry
