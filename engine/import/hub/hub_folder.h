// The files of a Hugging Face folder, most of which may be missing.

#ifndef ENGINE_IMPORT_HUB_HUB_FOLDER_H_
#define ENGINE_IMPORT_HUB_HUB_FOLDER_H_

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/json.h"

namespace inferry {

// Names are relative, and cannot leave the folder. Errors name the file. Not
// thread-safe.
class HubFolder {
 public:
  explicit HubFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }
  // Those that have been asked for, and are there.
  const std::vector<std::string>& files_read() const { return files_read_; }

  // A link that leads nowhere counts, so that reading it is an error.
  bool Has(const std::string& name) const;
  absl::StatusOr<std::string> PathOf(const std::string& name);
  // In UTF-8, whatever it was saved in.
  absl::StatusOr<std::string> ReadText(const std::string& name);
  // A missing file gives an empty object.
  absl::StatusOr<Json> ReadObject(const std::string& name);
  absl::StatusOr<std::vector<Json>> ReadList(const std::string& name);

  // The first value of a wrong type that has been read from any of them.
  absl::Status status() const;

 private:
  absl::StatusOr<Json> Keep(const std::string& name,
                            absl::StatusOr<Json> parsed);

  std::filesystem::path path_;
  std::vector<std::string> files_read_;
  std::vector<std::pair<std::string, Json>> documents_;
};

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_HUB_FOLDER_H_
