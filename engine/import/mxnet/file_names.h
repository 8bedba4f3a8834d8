// What the names of a checkpoint's files mean. Suffixes match in any letter
// case. Thread-safe.

#ifndef ENGINE_IMPORT_MXNET_FILE_NAMES_H_
#define ENGINE_IMPORT_MXNET_FILE_NAMES_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace inferry::mxnet_import {

inline constexpr const char* kSymbolSuffix = "-symbol.json";

// "resnet" for "resnet-symbol.json".
std::optional<std::string> PrefixOfSymbol(const std::string& name);
// "model" for "model.tar.gz" or "model.tgz".
std::optional<std::string> StemOfArchive(const std::string& name);

struct ParamsName {
  std::string prefix;
  int epoch = 0;
};
// For "resnet-0012.params".
std::optional<ParamsName> ParseParamsName(const std::string& name);

// The symbol to load from a folder of these names. NotFound if there is none,
// and InvalidArgument if there is a choice to make. The message goes after the
// folder's path.
absl::StatusOr<std::string> ChooseSymbol(const std::vector<std::string>& names);

// The parameters of `prefix` at `epoch`, or else at the latest.
absl::StatusOr<std::string> ChooseParams(const std::vector<std::string>& names,
                                         const std::string& prefix,
                                         std::optional<int> epoch);

}  // namespace inferry::mxnet_import

#endif  // ENGINE_IMPORT_MXNET_FILE_NAMES_H_
