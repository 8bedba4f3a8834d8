#include "server/repository/hub_models.h"

#include <chrono>

#include "absl/strings/str_format.h"
#include "engine/base/checkpoint.h"
#include "engine/base/status.h"
#include "engine/download/fetch_model.h"
#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/text.h"

namespace inferry {
namespace {

constexpr std::chrono::seconds kProgressPause(3);
constexpr double kMegabyte = 1e6;

class UntilStopped final : public RunControl {
 public:
  explicit UntilStopped(const std::atomic<bool>& stopping)
      : stopping_(stopping) {}

  absl::Status Checkpoint() override {
    return stopping_ ? absl::CancelledError("the server is stopping")
                     : absl::OkStatus();
  }

 private:
  const std::atomic<bool>& stopping_;
};

}  // namespace

absl::StatusOr<std::string> HubModels::LocalPathOf(const std::string& claim) {
  if (!IsHubAddress(claim)) return claim;
  if (const auto found = fetched_.find(claim); found != fetched_.end())
    return found->second;
  std::string last_file;
  Clock::time_point due;
  const auto progress = [&](const std::string& file, uint64_t done,
                            uint64_t total) {
    if (file == last_file && Clock::now() < due) return;
    last_file = file;
    due = Clock::now() + kProgressPause;
    LogInfo(absl::StrFormat("downloading %s: %s, %.1f of %.1f MB", claim,
                            Quoted(file), static_cast<double>(done) / kMegabyte,
                            static_cast<double>(total) / kMegabyte));
  };
  UntilStopped control(stopping_);
  const RunScope scope(&control);
  ASSIGN_OR_RETURN(const std::string path,
                   FetchModel(claim, {progress, [](const std::string& warning) {
                                        LogWarning(warning);
                                      }}));
  return fetched_[claim] = path;
}

}  // namespace inferry
