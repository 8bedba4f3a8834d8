#include "clients/cli/arguments/value_checks.h"

#include <cstdint>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace inferry::cli {
namespace {

std::string CheckAddress(const std::string& address) {
  const size_t colon = address.rfind(':');
  int port = 0;
  // gRPC's dns://SERVER/HOST:PORT names the DNS server to ask.
  const bool is_url =
      absl::StrContains(address, '/') && !address.starts_with("dns://");
  const bool fits = colon != std::string::npos && colon > 0 && !is_url &&
                    absl::SimpleAtoi(address.substr(colon + 1), &port) &&
                    port > 0 && port <= std::numeric_limits<uint16_t>::max();
  return fits ? "" : "expected HOST:PORT, like 127.0.0.1:8001, not " + address;
}

}  // namespace

std::string CheckAddresses(const std::string& list) {
  for (const absl::string_view address : absl::StrSplit(list, ',')) {
    std::string fault =
        CheckAddress(std::string(absl::StripAsciiWhitespace(address)));
    if (!fault.empty()) return fault;
  }
  return "";
}

std::string CheckCount(const std::string& text) {
  int count = 0;
  const bool fits = absl::SimpleAtoi(text, &count) && count >= 0;
  return fits ? "" : "expected a whole number from 0 up, not " + text;
}

std::string CheckProbability(const std::string& text) {
  float value = 0;
  const bool fits = absl::SimpleAtof(text, &value) && value >= 0 && value <= 1;
  return fits ? "" : "expected a probability from 0 to 1, not " + text;
}

std::string CheckFolder(const std::string& path) {
  return path.empty() ? "expected a folder's path" : "";
}

std::string CheckFile(const std::string& path) {
  return path.empty() ? "expected a file's path" : "";
}

std::function<std::string(const std::string&)> NumberFrom(double least,
                                                          double most) {
  return [least, most](const std::string& text) -> std::string {
    double value = 0;
    if (absl::SimpleAtod(text, &value) && value >= least && value <= most)
      return "";
    return absl::StrCat("expected a number from ", least, " to ", most,
                        ", not ", text);
  };
}

}  // namespace inferry::cli
