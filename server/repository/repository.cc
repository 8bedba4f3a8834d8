#include "server/repository/repository.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "engine/base/status.h"
#include "server/base/log.h"
#include "server/base/text.h"
#include "server/repository/discovery.h"

namespace inferry {
namespace {

// Files that have stayed the same for this long are taken to be whole.
constexpr std::chrono::milliseconds kSettlingTime(500);
constexpr size_t kMaxReasonLabelBytes = 200;

// Its entries would count as changes to the model's files.
absl::Status CheckCacheIsOutside(const std::string& cache,
                                 const Discovery& found) {
  if (cache.empty()) return absl::OkStatus();
  std::error_code error;
  for (const auto& [name, claims] : found.models) {
    const std::string way =
        std::filesystem::relative(cache, claims.front(), error);
    // The way out starts with a dot, and hidden folders are not looked at.
    if (way.empty() || (way != "." && absl::StrContains("/" + way, "/.")))
      continue;
    return Invalid("--cache-dir ", cache, " is in the folder of model ",
                   Quoted(name), "; move it out");
  }
  return absl::OkStatus();
}

}  // namespace

Repository::Repository(RepositoryOptions options, ServingResources resources)
    : options_(std::move(options)),
      loader_(std::move(resources)),
      catalog_(options_.mode == ControlMode::kOnDemand),
      updater_(options_, catalog_, loader_, stopping_) {
  if (options_.mode == ControlMode::kOnDemand)
    on_demand_ = std::make_unique<OnDemand>(catalog_, updater_, loader_,
                                            control_, stopping_);
}

Repository::~Repository() { Stop(); }

absl::Status Repository::CheckSources() const {
  ASSIGN_OR_RETURN(const Discovery found,
                   DiscoverModels(options_.paths, options_.folders));
  RETURN_IF_ERROR(CheckCacheIsOutside(loader_.cache().path, found));
  for (const std::string& path : found.skipped) {
    LogInfo(absl::StrCat("skipping ", path, ": it holds no model"));
  }
  for (const std::string& folder : found.empty_folders) {
    if (!options_.paths.empty())
      LogWarning(
          absl::StrCat("--model-repository ", folder, ": it holds no model"));
  }
  for (const std::string& name : options_.startup_models) {
    if (name == "*" || found.models.contains(name) ||
        found.aliases.contains(name))
      continue;
    return Invalid("--load-model ", Quoted(name),
                   ": the repository has no such model");
  }
  // The image names a repository, which may stay empty beside other models.
  if (options_.mode != ControlMode::kNone || found.empty_folders.empty() ||
      !options_.paths.empty())
    return absl::OkStatus();
  return Invalid("--model-repository ", found.empty_folders.front(),
                 ": it holds no model; put model files or model folders "
                 "directly inside it");
}

absl::Status Repository::Start() {
  RETURN_IF_ERROR(updater_.Work([this] { return updater_.LoadAtStart(); }));
  loader_.SetPacing(loads_on_demand() ? Loader::kAwaited : Loader::kYielding);
  started_ = true;
  if (options_.mode == ControlMode::kPoll) control_.Soon([this] { Poll(); });
  if (loads_on_demand())
    control_.At(Clock::now() + options_.poll_interval, [this] { Poll(); });
  return absl::OkStatus();
}

void Repository::FinishDemands(Clock::time_point deadline) {
  if (loads_on_demand()) on_demand_->Close(deadline);
}

void Repository::Stop() {
  stopping_ = true;
  loader_.Stop();
  control_.Await([] {});
}

void Repository::Poll() {
  if (stopping_) return;
  bool is_settling = false;
  const absl::Status status = updater_.Work([&] {
    ASSIGN_OR_RETURN(is_settling, updater_.FollowFiles());
    return absl::OkStatus();
  });
  if (loads_on_demand()) on_demand_->Tidy();
  if (const std::string error(status.message());
      std::exchange(last_scan_error_, error) != error && !status.ok()) {
    LogError(absl::StrCat(error, "; the loaded models go on serving"));
  }
  const auto wait = is_settling ? std::min<Clock::duration>(
                                      kSettlingTime, options_.poll_interval)
                                : options_.poll_interval;
  control_.At(Clock::now() + wait, [this] { Poll(); });
}

void Repository::Control(std::function<absl::Status()> work, Done done) {
  if (const absl::Status started = CheckStarted(); !started.ok())
    return done(started);
  if (stopping_) return done(ShuttingDown());
  control_.Soon([this, work = std::move(work), done = std::move(done)] {
    done(stopping_ ? ShuttingDown() : updater_.Work(work));
    if (loads_on_demand()) on_demand_->Tidy();
  });
}

void Repository::Rescan(Done done) {
  // In the other modes the index is what serves. A load must not hold it up.
  if (!options_.loads_on_request() || requests_ > 0 ||
      (loads_on_demand() && on_demand_->HasWaiters()))
    return done(CheckStarted());
  Control([this] { return updater_.Discover(); }, std::move(done));
}

void Repository::Change(const std::string& name,
                        std::function<absl::Status(const std::string&)> change,
                        Done done) {
  if (!options_.loads_on_request()) {
    return done(absl::FailedPreconditionError(
        "loading and unloading need --model-control-mode explicit or "
        "on-demand"));
  }
  ++requests_;
  Control(
      [this, name, change = std::move(change)] {
        ASSIGN_OR_RETURN(const std::string own, updater_.Locate(name));
        return change(own);
      },
      [this, done = std::move(done)](const absl::Status& status) {
        --requests_;
        done(status);
      });
}

void Repository::Load(const std::string& name,
                      std::optional<std::string> config_json, Done done) {
  const auto load = [this,
                     json = std::move(config_json)](const std::string& own) {
    {
      const auto lock = catalog_.Lock();
      ModelVersions& model = catalog_.models().at(own);
      model.is_asked_for = true;
      model.config_json = json;
    }
    return Annotate(updater_.Load(own), "model " + Quoted(own));
  };
  Change(name, load, std::move(done));
}

void Repository::Unload(const std::string& name, Done done, bool with_members) {
  const auto unload = [this, with_members](const std::string& own) {
    updater_.Drop(own, with_members);
    return absl::OkStatus();
  };
  Change(name, unload, std::move(done));
}

absl::Status Repository::CheckStarted() const {
  if (started_) return absl::OkStatus();
  return absl::UnavailableError(
      "the server is still loading its models; wait until it is ready");
}

void Repository::WhenLoaded(const std::string& name, const TicketPtr& ticket,
                            Done done) const {
  if (!loads_on_demand() || !started_) return done(absl::OkStatus());
  on_demand_->WhenLoaded(name, ticket, std::move(done));
}

absl::StatusOr<ModelPtr> Repository::Find(const std::string& name,
                                          const std::string& version) const {
  RETURN_IF_ERROR(CheckStarted());
  return catalog_.Find(name, version);
}

std::optional<uint64_t> Repository::CountUnloads(
    const std::string& name) const {
  return catalog_.CountUnloads(name);
}

ModelPtr Repository::FindSole(const std::string& name) const {
  return catalog_.FindSole(name);
}

absl::StatusOr<std::vector<IndexEntry>> Repository::Index(
    const std::string& name) const {
  RETURN_IF_ERROR(CheckStarted());
  return catalog_.Index(name);
}

bool Repository::AllReady() const { return started_ && catalog_.AllReady(); }

void Repository::Sweep(Clock::duration max_queue_time) const {
  catalog_.Sweep(max_queue_time);
  if (loads_on_demand()) on_demand_->Sweep();
}

void Repository::UpdateMetrics() const {
  std::vector<VersionReport> reports;
  std::set<std::string> resident;
  for (const IndexEntry& entry : Index().value_or(std::vector<IndexEntry>())) {
    VersionReport& report =
        reports.emplace_back(VersionReport{entry.name, entry.version});
    if (entry.is_wanted) {
      report.failure = ValidUtf8(entry.reason.substr(0, kMaxReasonLabelBytes));
    }
    if (entry.model == nullptr) continue;
    resident.insert(entry.name);
    report.is_ready = true;
    report.statistics = entry.model->statistics().Read();
    report.memory = entry.model->MeasureMemory();
  }
  loader_.metrics().loads().SetResident(resident.size());
  loader_.metrics().SetVersions(std::move(reports));
}

}  // namespace inferry
