#include "engine/download/hub_environment.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/base/text_file.h"

namespace inferry {
namespace {

constexpr uint64_t kMaxTokenFileBytes = 4096;

// The first that is set and not empty.
std::string Variable(std::initializer_list<const char*> names,
                     const std::string& fallback = "") {
  for (const char* name : names) {
    const char* const value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

// No shell expands the ~ of a file of variables.
std::string PathVariable(std::initializer_list<const char*> names,
                         const std::string& fallback) {
  const std::string path = Variable(names, fallback);
  return path.starts_with("~/") ? Variable({"HOME"}) + path.substr(1) : path;
}

bool IsOn(std::initializer_list<const char*> names) {
  const std::string value = absl::AsciiStrToUpper(Variable(names));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

}  // namespace

absl::StatusOr<HubEnvironment> HubEnvironment::Read() {
  const std::string home =
      PathVariable({"HF_HOME"}, PathVariable({"XDG_CACHE_HOME"}, "~/.cache") +
                                    "/huggingface");
  HubEnvironment read = {
      .cache = PathVariable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"},
                            home + "/hub"),
      .endpoint = std::string(absl::StripSuffix(
          Variable({"HF_ENDPOINT"}, "https://huggingface.co"), "/")),
      .ca_file = Variable({"SSL_CERT_FILE"}),
      .is_offline = IsOn({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})};
  if (!read.endpoint.starts_with("https://") &&
      !read.endpoint.starts_with("http://"))
    return Invalid("HF_ENDPOINT must begin with https:// or http://");
  if (IsOn({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return read;
  const std::string saved =
      ReadFile(PathVariable({"HF_TOKEN_PATH"}, home + "/token"),
               kMaxTokenFileBytes)
          .value_or("");
  read.token = Variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"},
                        DecodeText(saved).value_or(""));
  absl::StripAsciiWhitespace(&read.token);
  if (!std::ranges::all_of(read.token, absl::ascii_isgraph))
    return Invalid(
        "HF_TOKEN, or the token's file, holds a character that no token has");
  return read;
}

}  // namespace inferry
