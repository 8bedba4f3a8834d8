// hf://OWNER/NAME[@REVISION]. A plain value; the functions are thread-safe.

#ifndef ENGINE_DOWNLOAD_HUB_NAME_H_
#define ENGINE_DOWNLOAD_HUB_NAME_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace inferry {

struct HubName {
  // InvalidArgument, showing the form, for anything else.
  static absl::StatusOr<HubName> Parse(absl::string_view address);

  std::string repository() const { return owner + "/" + name; }

  std::string owner;
  std::string name;
  std::string revision = "main";  // A branch, a tag or a commit.
};

// Whether it begins with hf://, in any letter case.
bool IsHubAddress(absl::string_view path);

// Whether `path` is relative, and has no empty part, "." or "..".
bool IsPlainPath(absl::string_view path);

}  // namespace inferry

#endif  // ENGINE_DOWNLOAD_HUB_NAME_H_
