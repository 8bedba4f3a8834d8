#include "server/repository/repository.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "engine/download/hub_name.h"
#include "server/base/log.h"
#include "server/base/overload.h"
#include "server/base/text.h"
#include "server/repository/discovery.h"
#include "server/repository/ensemble_config.h"
#include "server/repository/pipeline_config.h"

namespace inferry {
namespace {

// Files that have stayed the same for this long are taken to be whole.
constexpr std::chrono::milliseconds kSettlingTime(500);
// A file that changes during so many loads in a row is no part of the model,
// but a log or the like beside it.
constexpr int kMostLoadsAtStart = 3;
// Far past kMostNesting, so that the ensembles at fault are the ones refused.
constexpr int kMostRecursion = 256;
constexpr size_t kMaxReasonLabelBytes = 200;

}  // namespace

Repository::Repository(RepositoryOptions options, ServingResources resources)
    : options_(std::move(options)), loader_(std::move(resources)) {}

Repository::~Repository() { Stop(); }

absl::Status Repository::CheckSources() const {
  ASSIGN_OR_RETURN(const Discovery found,
                   DiscoverModels(options_.paths, options_.folders));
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
  RETURN_IF_ERROR(Discover());
  std::vector<std::string> asked = options_.startup_models;
  for (std::string& name : asked) name = std::string(OwnName(name));
  ASSIGN_OR_RETURN(const Discovery given, DiscoverModels(options_.paths, {}));
  for (const auto& [name, claims] : given.models) asked.push_back(name);
  Round round;
  bool any_ready = false;
  for (auto& [name, model] : models_) {
    model.is_asked_for =
        std::ranges::count(asked, name) + std::ranges::count(asked, "*") > 0;
    model.is_wanted |= model.is_asked_for;
    if (!model.is_wanted) continue;
    if (!UpdateAtStart(name, round).ok() && options_.exit_on_error) {
      return absl::FailedPreconditionError(absl::StrCat(
          "model ", Quoted(name), " did not load, and --exit-on-error is set"));
    }
    any_ready |= model.Latest() != nullptr;
  }
  if (!any_ready && options_.mode == ControlMode::kNone) {
    return absl::FailedPreconditionError("no model has loaded");
  }
  loader_.YieldToRequests();
  started_ = true;
  if (options_.mode == ControlMode::kPoll) control_.Soon([this] { Poll(); });
  return absl::OkStatus();
}

// A load that saw files change may be made of parts of two versions. Later it
// would be dropped, but now there is no older one to serve.
absl::Status Repository::UpdateAtStart(const std::string& name, Round& round) {
  ModelVersions& model = models_.at(name);
  if (round.seen.contains(name)) return model.FirstError();
  // A snapshot's files never change.
  if (IsHubAddress(model.claims.front())) return Update(name, round);
  for (int loads = 1;; ++loads) {
    const size_t before = ReadLayout(model.claims.front()).fingerprint;
    absl::Status status = Update(name, round);
    if (ReadLayout(model.claims.front()).fingerprint == before) return status;
    if (loads == kMostLoadsAtStart) {
      LogWarning(
          absl::StrCat("the folder of ", Quoted(name),
                       " keeps changing; keep logs and the like out of it"));
      return status;
    }
    LogWarning(absl::StrCat("loading ", Quoted(name),
                            " again: its files changed while it loaded"));
    const std::lock_guard lock(mutex_);
    model.versions.clear();
    round.seen.erase(name);
  }
}

void Repository::Stop() {
  stopping_ = true;
  loader_.Stop();
  control_.Await([] {});
}

absl::Status Repository::Discover(const std::string& asked) {
  std::set<std::string> known;
  for (const auto& [other, model] : models_) {
    if (!asked.empty() && other != asked)
      known.insert(model.claims.begin(), model.claims.end());
  }
  ASSIGN_OR_RETURN(const Discovery found,
                   DiscoverModels(options_.paths, options_.folders, known));
  const std::lock_guard lock(mutex_);
  aliases_ = found.aliases;
  for (auto& [name, model] : models_) {
    // A folder that has only lost its files is a broken model, not a withdrawn
    // one.
    const bool is_emptied =
        !model.claims.empty() && model.Latest() != nullptr &&
        std::ranges::count(found.skipped, model.claims.front()) > 0;
    if (!is_emptied) model.claims.clear();
  }
  for (const auto& [name, claims] : found.models) {
    ModelVersions& model = models_[name];
    model.claims = claims;
    model.is_wanted |= options_.mode != ControlMode::kExplicit;
  }
  // A loaded model outlives its files, except where the models follow those.
  std::erase_if(models_, [&](const auto& entry) {
    const auto& [name, model] = entry;
    const bool serves = model.Latest() != nullptr;
    if (!model.claims.empty() ||
        (serves && options_.mode != ControlMode::kPoll))
      return false;
    if (serves)
      LogInfo(absl::StrCat("unloading ", Quoted(name),
                           ": it has left the repository"));
    return true;
  });
  return absl::OkStatus();
}

absl::Status Repository::Update(const std::string& name, Round& round) {
  ModelVersions& model = models_.at(name);
  if (!round.seen.insert(name).second) return model.FirstError();
  if (model.claims.empty()) {
    return absl::NotFoundError(
        absl::StrCat("model ", Quoted(name), " has left the repository"));
  }
  const absl::StatusOr<std::string> path =
      hub_.LocalPathOf(model.claims.front());
  if (!path.ok()) return Reject(name, path.status());
  const auto read_layout = [&] {
    ModelLayout layout = ReadLayout(*path);
    const size_t others = std::hash<std::string>()(
        absl::StrCat(model.claims.size(), model.config_json.value_or("")));
    layout.fingerprint ^= others;
    for (auto& [number, files] : layout.versions) files.fingerprint ^= others;
    return layout;
  };
  const ModelLayout layout = read_layout();
  const bool has_settled =
      std::exchange(model.seen, layout.fingerprint) == layout.fingerprint;
  bool retries = !round.waits_to_settle;
  if (round.waits_to_settle && !has_settled) {
    is_settling_ |= layout.fingerprint != model.tried;
    return absl::OkStatus();
  }
  if (round.waits_to_settle && layout.fingerprint == model.tried) {
    // A broken ensemble gets another try when one of its members has changed,
    // and a model that found no room when there may be some.
    if (model.FirstError().ok()) return absl::OkStatus();
    UpdateMembers(name, round).IgnoreError();
    retries = OverloadOf(model.FirstError()) ||
              std::ranges::any_of(model.members, [&](const auto& member) {
                return round.changed.contains(member);
              });
    if (!retries) return absl::OkStatus();
  }
  model.tried = layout.fingerprint;
  round.changed.insert(name);

  const absl::StatusOr<ConfigPtr> config =
      model.claims.size() > 1
          ? Invalid(
                absl::StrJoin(model.claims, " and "),
                " give the same name; rename all but one, or serve only one")
          : ReadTritonConfig(name, layout.folder, model.config_json,
                             options_.config_name);
  absl::Status status = config.status();
  if (status.ok()) {
    model.members.clear();
    for (const StatedStep& step : StepsOf(**config))
      model.members.insert(step.model);
    for (const std::string& member : PipelineMembersIn(layout))
      model.members.insert(OwnName(member));
    status = UpdateMembers(name, round);
  }
  if (!status.ok()) return Reject(name, status);
  bool has_loaded = false;
  const auto load = [&](int64_t number) -> absl::StatusOr<ModelPtr> {
    if (stopping_) return ShuttingDown();
    {
      const std::lock_guard lock(mutex_);
      model.loading = number;
    }
    const VersionFiles& files = layout.versions.at(number);
    ASSIGN_OR_RETURN(
        ModelPtr loaded,
        loader_.Load({name, absl::StrCat(number), files.path, layout.folder,
                      *config,
                      std::bind_front(&Repository::FindLoaded, this)}));
    // It could be made of parts of two versions.
    if (started_ &&
        read_layout().versions[number].fingerprint != files.fingerprint) {
      LogWarning(absl::StrCat("dropping ", Quoted(name),
                              ": its files changed while it loaded"));
      return absl::AbortedError("its files changed while it loaded");
    }
    has_loaded = true;
    const std::lock_guard lock(mutex_);
    std::erase_if(ensembles_, [](const auto& weak) { return weak.expired(); });
    if (loaded->nesting() > 0) ensembles_.push_back(loaded);
    return loaded;
  };
  std::map<int64_t, Version> versions =
      ChooseVersions(model.versions, layout, **config, retries, load);
  const std::lock_guard lock(mutex_);
  model.versions.swap(versions);
  model.loading.reset();
  model.error = model.versions.empty()
                    ? Invalid("version_policy selects no version")
                    : absl::OkStatus();
  if (model.FirstError().ok()) model.members_in_use.clear();
  if (has_loaded || model.FirstError().ok())
    model.members_in_use.insert(model.members.begin(), model.members.end());
  return model.FirstError();
}

absl::Status Repository::Reject(const std::string& name,
                                const absl::Status& error) {
  LogError(absl::StrCat("cannot load ", Quoted(name), ": ", error.message()));
  const std::lock_guard lock(mutex_);
  return models_.at(name).error = error;
}

absl::Status Repository::UpdateMembers(const std::string& name, Round& round) {
  if (round.depth == kMostRecursion) return NestedTooDeep();
  ++round.depth;
  for (const std::string& member : models_.at(name).members) {
    const auto found = models_.find(member);
    if (found == models_.end()) continue;
    {
      const std::lock_guard lock(mutex_);
      if (!std::exchange(found->second.is_wanted, true))
        round.brought_in.insert(member);
    }
    (started_ ? Update(member, round) : UpdateAtStart(member, round))
        .IgnoreError();
  }
  --round.depth;
  return CheckNoCycle(models_, name);
}

void Repository::Poll() {
  if (stopping_) return;
  is_settling_ = false;
  const absl::Status status = CatchExceptions([&] {
    RETURN_IF_ERROR(Discover());
    Round round = {.waits_to_settle = true};
    for (const auto& [name, model] : models_) Update(name, round).IgnoreError();
    return absl::OkStatus();
  });
  if (const std::string error(status.message());
      std::exchange(last_scan_error_, error) != error && !status.ok()) {
    LogError(absl::StrCat(error, "; the loaded models go on serving"));
  }
  const auto wait = is_settling_ ? std::min<Clock::duration>(
                                       kSettlingTime, options_.poll_interval)
                                 : options_.poll_interval;
  control_.At(Clock::now() + wait, [this] { Poll(); });
}

void Repository::Control(std::function<absl::Status()> work, Done done) {
  if (const absl::Status started = CheckStarted(); !started.ok())
    return done(started);
  if (stopping_) return done(ShuttingDown());
  control_.Soon([this, work = std::move(work), done = std::move(done)] {
    done(stopping_ ? ShuttingDown() : CatchExceptions(work));
  });
}

void Repository::Rescan(Done done) {
  // In the other modes the index is what serves. A load must not hold it up.
  if (options_.mode != ControlMode::kExplicit || requests_ > 0)
    return done(CheckStarted());
  Control([this] { return Discover(); }, std::move(done));
}

void Repository::Change(const std::string& name, ModelChange change,
                        Done done) {
  if (options_.mode != ControlMode::kExplicit) {
    return done(absl::FailedPreconditionError(
        "loading and unloading need --model-control-mode explicit"));
  }
  ++requests_;
  Control(
      [this, name, change = std::move(change)] {
        RETURN_IF_ERROR(Discover(name));
        const auto found = models_.find(OwnName(name));
        return found == models_.end() ? UnknownModel(name)
                                      : change(found->first, found->second);
      },
      [this, done = std::move(done)](const absl::Status& status) {
        --requests_;
        done(status);
      });
}

void Repository::Load(const std::string& name,
                      std::optional<std::string> config_json, Done done) {
  const auto load = [this, json = std::move(config_json)](
                        const std::string& own, ModelVersions& model) {
    {
      const std::lock_guard lock(mutex_);
      model.is_wanted = model.is_asked_for = true;
      model.config_json = json;
    }
    Round round;
    absl::Status status = Update(own, round);
    // An ensemble among them must go before its own members can.
    while (!status.ok()) {
      const auto unneeded = std::ranges::find_if(
          round.brought_in, std::bind_front(&Repository::IsUnneeded, this));
      if (unneeded == round.brought_in.end()) break;
      Drop(*unneeded, /*with_members=*/false);
    }
    if (status.ok()) status = model.Latest()->CheckMembers();
    return Annotate(status, "model " + Quoted(own));
  };
  Change(name, load, std::move(done));
}

void Repository::Unload(const std::string& name, Done done, bool with_members) {
  const auto unload = [this, with_members](const std::string& own,
                                           ModelVersions& /*model*/) {
    Drop(own, with_members);
    return absl::OkStatus();
  };
  Change(name, unload, std::move(done));
}

void Repository::Drop(const std::string& name, bool with_members) {
  LogInfo(absl::StrCat("unloading ", Quoted(name)));
  ModelVersions& model = models_.at(name);
  std::set<std::string> members = model.members;
  members.merge(model.members_in_use);
  {
    const std::lock_guard lock(mutex_);
    model = {.claims = model.claims, .unloads = model.unloads + 1};
  }
  for (const std::string& member : members) {
    if (with_members && IsUnneeded(member)) Drop(member, /*with_members=*/true);
  }
}

bool Repository::IsUnneeded(const std::string& member) const {
  const auto found = models_.find(member);
  return found != models_.end() && found->second.is_wanted &&
         !found->second.is_asked_for &&
         std::ranges::none_of(models_, [&](const auto& other) {
           return other.second.members_in_use.contains(member);
         });
}

absl::Status Repository::CheckStarted() const {
  if (started_) return absl::OkStatus();
  return absl::UnavailableError(
      "the server is still loading its models; wait until it is ready");
}

const std::string& Repository::OwnName(const std::string& name) const {
  const auto alias = aliases_.find(name);
  return alias == aliases_.end() ? name : alias->second;
}

absl::Status Repository::UnknownModel(const std::string& name) const {
  const std::string known = absl::StrJoin(
      models_, ", ",
      [](std::string* out, const auto& entry) { out->append(entry.first); });
  if (name.empty()) return Invalid("set `model` to one of: ", known);
  return absl::NotFoundError(
      absl::StrCat("there is no model ", Quoted(name),
                   "; this server has: ", known.empty() ? "none" : known));
}

absl::StatusOr<ModelPtr> Repository::Find(const std::string& name,
                                          const std::string& version) const {
  RETURN_IF_ERROR(CheckStarted());
  return FindLoaded(name, version);
}

absl::StatusOr<ModelPtr> Repository::FindLoaded(
    const std::string& name, const std::string& version) const {
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(OwnName(name));
  if (found == models_.end()) return UnknownModel(name);
  return found->second.Find(found->first, version);
}

std::optional<uint64_t> Repository::CountUnloads(
    const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(name);
  if (found == models_.end() || found->second.Latest() == nullptr)
    return std::nullopt;
  return found->second.unloads;
}

ModelPtr Repository::FindSole(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = name.empty() && models_.size() == 1
                         ? models_.begin()
                         : models_.find(OwnName(name));
  if (found == models_.end()) return nullptr;
  const auto serving = std::ranges::count_if(
      found->second.versions,
      [](const auto& entry) { return entry.second.model != nullptr; });
  return serving == 1 ? found->second.Latest() : nullptr;
}

absl::StatusOr<std::vector<IndexEntry>> Repository::Index(
    const std::string& name) const {
  RETURN_IF_ERROR(CheckStarted());
  std::unique_lock lock(mutex_);
  if (!name.empty() && !models_.contains(OwnName(name)))
    return UnknownModel(name);
  std::vector<IndexEntry> entries;
  for (const auto& [known, model] : models_) {
    if (name.empty() || OwnName(name) == known)
      model.AppendEntries(known, entries);
  }
  lock.unlock();
  for (IndexEntry& entry : entries) {
    if (entry.model == nullptr) continue;
    const absl::Status members = entry.model->CheckMembers();
    if (members.ok()) continue;
    entry = {entry.name, entry.version, IndexEntry::kUnavailable,
             ErrorText(members)};
  }
  return entries;
}

bool Repository::AllReady() const {
  if (!started_) return false;
  std::vector<ModelPtr> serving;
  std::unique_lock lock(mutex_);
  for (const auto& [name, model] : models_) {
    // One that is on its way in does not count against the server.
    if (ModelPtr latest = model.Latest()) {
      serving.push_back(std::move(latest));
    } else if (!model.FirstError().ok()) {
      return false;
    }
  }
  lock.unlock();
  return std::ranges::all_of(serving, [](const ModelPtr& model) {
    return model->CheckMembers().ok();
  });
}

void Repository::Sweep(Clock::duration max_queue_time) const {
  std::unique_lock lock(mutex_);
  const auto ensembles = ensembles_;
  lock.unlock();
  for (const auto& weak : ensembles) {
    if (const ModelPtr ensemble = weak.lock()) ensemble->Sweep(max_queue_time);
  }
}

void Repository::UpdateMetrics() const {
  std::vector<VersionReport> reports;
  for (const IndexEntry& entry : Index().value_or(std::vector<IndexEntry>())) {
    VersionReport& report =
        reports.emplace_back(VersionReport{entry.name, entry.version});
    if (entry.is_wanted) {
      report.failure = ValidUtf8(entry.reason.substr(0, kMaxReasonLabelBytes));
    }
    if (entry.model == nullptr) continue;
    report.is_ready = true;
    report.statistics = entry.model->statistics().Read();
    report.memory = entry.model->MeasureMemory();
  }
  loader_.metrics().SetVersions(std::move(reports));
}

}  // namespace inferry
