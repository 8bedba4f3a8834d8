#include "engine/import/hub/hub_folder.h"

#include <algorithm>

#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/base/text_file.h"

namespace inferry {
namespace {

// The largest tokenizers have half as much.
constexpr uint64_t kMaxTextFileBytes = 64 << 20;

}  // namespace

bool HubFolder::Has(const std::string& name) const {
  std::error_code error;
  return std::filesystem::exists(
      std::filesystem::symlink_status(path_ / name, error));
}

absl::StatusOr<std::string> HubFolder::PathOf(const std::string& name) {
  ASSIGN_OR_RETURN(std::string path, PathInside(path_, name));
  if (std::ranges::count(files_read_, name) == 0) files_read_.push_back(name);
  return path;
}

absl::StatusOr<std::string> HubFolder::ReadText(const std::string& name) {
  ASSIGN_OR_RETURN(const std::string path, PathOf(name));
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxTextFileBytes));
  if (bytes.starts_with("version https://git-lfs"))
    return Invalid(
        name, " is a Git LFS pointer; fetch the real file with `git lfs pull`");
  return Annotate(DecodeText(bytes), name);
}

absl::StatusOr<Json> HubFolder::ReadObject(const std::string& name) {
  ASSIGN_OR_RETURN(const std::string text, Has(name) ? ReadText(name) : "{}");
  return Keep(name, Json::Parse(text));
}

absl::StatusOr<std::vector<Json>> HubFolder::ReadList(const std::string& name) {
  ASSIGN_OR_RETURN(const std::string text, ReadText(name));
  ASSIGN_OR_RETURN(const Json list, Keep(name, Json::ParseList(text)));
  return list.Items();
}

absl::StatusOr<Json> HubFolder::Keep(const std::string& name,
                                     absl::StatusOr<Json> parsed) {
  if (parsed.ok()) documents_.emplace_back(name, *parsed);
  return Annotate(std::move(parsed), name);
}

absl::Status HubFolder::status() const {
  for (const auto& [name, json] : documents_)
    RETURN_IF_ERROR(Annotate(json.status(), name));
  return absl::OkStatus();
}

}  // namespace inferry
