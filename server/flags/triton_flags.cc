#include "server/flags/triton_flags.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "absl/strings/ascii.h"

namespace inferry {
namespace {

// Their value may be left out.
constexpr std::array kSwitches = {"--allow-cpu-metrics",
                                  "--allow-gpu-metrics",
                                  "--allow-sagemaker",
                                  "--allow-vertex-ai",
                                  "--disable-auto-complete-config",
                                  "--enable-peer-access",
                                  "--log-error",
                                  "--log-info",
                                  "--log-warning",
                                  "--model-namespacing",
                                  "--strict-model-config"};

constexpr std::array kSettings = {
    "--backend-config",
    "--backend-directory",
    "--buffer-manager-thread-count",
    "--cache-config",
    "--cache-directory",
    "--cuda-memory-pool-byte-size",
    "--cuda-virtual-address-size",
    "--grpc-header-forward-pattern",
    "--grpc-http2-max-ping-strikes",
    "--grpc-http2-max-pings-without-data",
    "--grpc-http2-min-recv-ping-interval-without-data",
    "--grpc-infer-allocation-pool-size",
    "--grpc-infer-response-compression-level",
    "--grpc-infer-thread-count",
    "--grpc-keepalive-permit-without-calls",
    "--grpc-keepalive-time",
    "--grpc-keepalive-timeout",
    "--grpc-max-response-pool-size",
    "--host-policy",
    "--http-header-forward-pattern",
    "--log-file",
    "--log-verbose",
    "--metrics-config",
    "--metrics-interval-ms",
    "--min-supported-compute-capability",
    "--model-load-gpu-limit",
    "--model-load-retry-count",
    "--model-load-thread-count",
    "--pinned-memory-pool-byte-size",
    "--rate-limit",
    "--rate-limit-resource",
    "--repoagent-directory",
    "--response-cache-byte-size",
    "--sagemaker-port",
    "--sagemaker-safe-port-range",
    "--sagemaker-thread-count",
    "--trace-count",
    "--trace-file",
    "--trace-level",
    "--trace-log-frequency",
    "--trace-rate",
    "--vertex-ai-default-model",
    "--vertex-ai-port",
    "--vertex-ai-thread-count"};

constexpr std::array kRefused = {"--grpc-restricted-protocol",
                                 "--http-restricted-api"};

std::string FlagIn(const std::string& word) {
  return word.substr(0, word.find('='));
}

template <typename List>
bool Has(const List& list, const std::string& name) {
  return std::find(list.begin(), list.end(), name) != list.end();
}

}  // namespace

void DropTritonsName(std::vector<std::string>& words) {
  if (!words.empty() && (words.front() == "tritonserver" ||
                         words.front().ends_with("/bin/tritonserver")))
    words.erase(words.begin());
}

std::optional<std::string> FindRefusedFlag(
    const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    if (!Has(kRefused, FlagIn(word))) continue;
    return FlagIn(word) +
           " is not offered, and ignoring it would let anyone in; guard "
           "loading and unloading with --admin-token-file, or every call with "
           "--token-file";
  }
  return std::nullopt;
}

std::vector<std::string> TakeIdleFlags(std::vector<std::string>& words) {
  std::vector<std::string> names;
  std::vector<std::string> kept;
  const auto end = std::ranges::find(words, "--");
  for (auto word = words.begin(); word != end; ++word) {
    const std::string name = FlagIn(*word);
    const bool is_setting = Has(kSettings, name);
    if (!is_setting && !Has(kSwitches, name)) {
      kept.push_back(*word);
      continue;
    }
    if (!Has(names, name)) names.push_back(name);
    const auto next = std::next(word);
    if (*word == name && next != end &&
        (is_setting ? !next->starts_with("--") : IsSwitchValue(*next))) {
      word = next;
    }
  }
  kept.insert(kept.end(), end, words.end());
  words = std::move(kept);
  return names;
}

bool IsSwitchValue(const std::string& word) {
  return Has(std::array{"true", "false", "on", "off", "1", "0"},
             absl::AsciiStrToLower(word));
}

}  // namespace inferry
