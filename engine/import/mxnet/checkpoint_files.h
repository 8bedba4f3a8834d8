// The files of one checkpoint, whether in a folder or in an archive.

#ifndef ENGINE_IMPORT_MXNET_CHECKPOINT_FILES_H_
#define ENGINE_IMPORT_MXNET_CHECKPOINT_FILES_H_

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace inferry::mxnet_import {

inline constexpr const char* kSynsetFile = "synset.txt";
inline constexpr const char* kSignatureFile = "signature.json";
inline constexpr const char* kShapesFile = "model-shapes.json";
inline constexpr const char* kHyperparamsFile = "hyperparams.json";

// Thread-compatible.
class CheckpointFiles {
 public:
  // `path` is a symbol or an archive. What lies beside an archive counts too,
  // unless the archive has a file of that name.
  static absl::StatusOr<CheckpointFiles> Open(
      const std::filesystem::path& path);

  const std::string& symbol_name() const { return symbol_name_; }
  // Those that lie with the symbol.
  const std::vector<std::string>& names() const { return names_; }

  bool Has(const std::string& name) const;
  // Hands over a file's bytes, once. Errors name the file.
  absl::StatusOr<std::string> Take(const std::string& name);
  // For messages.
  std::string PathOf(const std::string& name) const;

 private:
  std::filesystem::path path_;
  std::string symbol_name_;
  std::vector<std::string> names_;
  std::map<std::string, std::string> unpacked_;
};

}  // namespace inferry::mxnet_import

#endif  // ENGINE_IMPORT_MXNET_CHECKPOINT_FILES_H_
