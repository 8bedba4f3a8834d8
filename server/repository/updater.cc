#include "server/repository/updater.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "engine/download/hub_name.h"
#include "engine/import/model_source.h"
#include "server/base/log.h"
#include "server/base/text.h"
#include "server/repository/discovery.h"
#include "server/repository/ensemble_config.h"
#include "server/repository/glance.h"
#include "server/repository/pipeline_config.h"

namespace inferry {
namespace {

// A file that changes during so many loads in a row is no part of the model,
// but a log or the like beside it.
constexpr int kMostLoadsInARow = 3;
// Far past kMostNesting, so that the ensembles at fault are the ones refused.
constexpr int kMostRecursion = 256;

}  // namespace

absl::Status Updater::Work(absl::FunctionRef<absl::Status()> work) {
  const std::lock_guard lock(working_);
  absl::Status status = CatchExceptions(work);
  in_hand_.clear();
  return status;
}

void Updater::TryWork(absl::FunctionRef<void()> work) {
  if (const std::unique_lock lock(working_, std::try_to_lock); lock) work();
}

absl::Status Updater::LoadAtStart() {
  RETURN_IF_ERROR(Discover());
  std::vector<std::string> asked = options_.startup_models;
  for (std::string& name : asked) name = std::string(catalog_.OwnName(name));
  ASSIGN_OR_RETURN(const Discovery given, DiscoverModels(options_.paths, {}));
  for (const auto& [name, claims] : given.models) asked.push_back(name);
  for (auto& [name, model] : models_) {
    const auto lock = catalog_.Lock();
    model.is_asked_for =
        std::ranges::count(asked, name) + std::ranges::count(asked, "*") > 0;
    model.is_wanted |= model.is_asked_for;
  }
  early_.Load(models_, options_.config_name, loader_);
  const absl::Cleanup forget_early_loads = [this] { early_.Clear(); };
  Round round;
  bool any_ready = false;
  for (const auto& [name, model] : models_) {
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
  has_started_ = true;
  return absl::OkStatus();
}

// A load that saw files change may be made of parts of two versions. Later it
// would be dropped, but now there is no older one to serve.
absl::Status Updater::UpdateAtStart(const std::string& name, Round& round) {
  ModelVersions& model = models_.at(name);
  if (round.seen.contains(name)) return model.FirstError();
  // A snapshot's files never change.
  if (IsHubAddress(model.claims.front())) return Update(name, round);
  for (int loads = 1;; ++loads) {
    const size_t before = ReadLayout(model.claims.front()).fingerprint;
    absl::Status status = Update(name, round);
    if (ReadLayout(model.claims.front()).fingerprint == before) return status;
    if (loads == kMostLoadsInARow) {
      LogWarning(
          absl::StrCat("the folder of ", Quoted(name),
                       " keeps changing; keep logs and the like out of it"));
      return status;
    }
    LogWarning(absl::StrCat("loading ", Quoted(name),
                            " again: its files changed while it loaded"));
    const auto lock = catalog_.Lock();
    model.versions.clear();
    round.seen.erase(name);
  }
}

absl::Status Updater::Discover() {
  Glances glances;
  return DiscoverBut([&](const std::string& /*name*/, ModelVersions& model) {
    Fingerprint now = 0;
    for (const std::string& claim : model.claims) {
      if (!IsHubAddress(claim)) now += glances.At(claim).fingerprint;
    }
    const bool has_changed = std::exchange(model.glance, now) != now;
    model.needs_look |= has_changed;
    if (has_changed) model.changed_at = Clock::now();
    return has_changed;
  });
}

absl::Status Updater::DiscoverBut(
    absl::FunctionRef<bool(const std::string&, ModelVersions&)>
        may_have_changed) {
  std::map<std::string, std::string> known;
  for (auto& [name, model] : models_) {
    if (may_have_changed(name, model)) continue;
    for (const std::string& claim : model.claims) known[claim] = name;
  }
  const Fingerprint names = GlanceAtNames(options_.folders);
  ASSIGN_OR_RETURN(const Discovery found,
                   DiscoverModels(options_.paths, options_.folders, known));
  for (const auto& [name, model] : models_) {
    if (!found.models.contains(name) && model.Latest() != nullptr)
      DropCallers(name);
  }
  const auto lock = catalog_.Lock();
  names_ = names;
  has_skipped_folders_ = !found.skipped.empty();
  catalog_.SetAliases(found.aliases);
  for (auto& [name, model] : models_) {
    // A folder that has only lost its files is a broken model, not a withdrawn
    // one.
    const bool is_emptied =
        !model.claims.empty() && model.Latest() != nullptr &&
        std::ranges::count(found.skipped, model.claims.front()) > 0;
    const auto now = found.models.find(name);
    if (now != found.models.end()) {
      model.needs_look |= model.claims != now->second;
    } else if (!is_emptied) {
      model.claims.clear();
    }
  }
  for (const auto& [name, claims] : found.models) {
    const auto [entry, is_new] = models_.try_emplace(name);
    ModelVersions& model = entry->second;
    if (is_new) {
      model.changed_at = Clock::now();
      model.is_asked_for = absent_pins_.erase(name) > 0;
    }
    model.claims = claims;
    model.is_wanted |= !options_.loads_on_request();
  }
  // A loaded model outlives its files, except where the models follow those.
  std::erase_if(models_, [&](const auto& entry) {
    const auto& [name, model] = entry;
    const bool serves = model.Latest() != nullptr;
    if (!model.claims.empty() || (serves && !options_.follows_files()))
      return false;
    if (serves)
      LogInfo(absl::StrCat("unloading ", Quoted(name),
                           ": it has left the repository"));
    if (model.is_asked_for && options_.mode == ControlMode::kOnDemand)
      absent_pins_.insert(name);
    return true;
  });
  return absl::OkStatus();
}

absl::StatusOr<bool> Updater::FollowFiles() {
  RETURN_IF_ERROR(Discover());
  Round round = {.waits_to_settle = true};
  for (const auto& [name, model] : models_) {
    if (options_.mode == ControlMode::kOnDemand) {
      FollowLoaded(name, round);
    } else if (model.needs_look || !model.FirstError().ok()) {
      Update(name, round).IgnoreError();
    }
  }
  return round.is_settling;
}

// Nothing that is not loaded may push others out before a request asks for it.
void Updater::FollowLoaded(const std::string& name, Round& round) {
  ModelVersions& model = models_.at(name);
  if (model.is_asked_for && !model.is_wanted) {
    const auto lock = catalog_.Lock();
    model.is_wanted = true;
  }
  if (!model.is_wanted) return;
  if (model.Latest() == nullptr) {
    if (!MayLoadNow(name)) return;
    // It must count as ready again, or its next request may never be sent.
    if (!model.is_asked_for)
      return DropForNow(name, ", to try it again at its next request");
    Update(name, round).IgnoreError();
    return in_hand_.clear();
  }
  if (!model.needs_look && !DeservesRetry(model)) return;
  if (absl::IsResourceExhausted(Update(name, round)) && !model.is_asked_for &&
      model.Latest() != nullptr &&
      model.Latest()->signature().sequencing == nullptr)
    Drop(name, /*with_members=*/false,
         ": its new files do not fit beside the old");
  // Those that are done with may make room for the next.
  in_hand_.clear();
}

absl::StatusOr<std::string> Updater::Locate(const std::string& name) {
  const auto is_still_a_model = [](const std::string& claim) {
    return IsHubAddress(claim) || HasTritonLayout(claim) ||
           LooksLikeModel(claim);
  };
  const auto known = models_.find(catalog_.OwnName(name));
  // A folder that was passed over may hold one of its members by now.
  if (has_skipped_folders_ || GlanceAtNames(options_.folders) != names_ ||
      (known != models_.end() &&
       (known->second.claims.size() != 1 ||
        !is_still_a_model(known->second.claims[0])))) {
    RETURN_IF_ERROR(DiscoverBut([&](const std::string& other, ModelVersions&) {
      return other == name;
    }));
  }
  const std::string& own = catalog_.OwnName(name);
  if (!models_.contains(own)) return catalog_.UnknownModel(name);
  return own;
}

bool Updater::DeservesRetry(const ModelVersions& model) const {
  const absl::Status error = model.FirstError();
  const auto has_changed = [&](const std::string& name) {
    const auto member = models_.find(name);
    return member != models_.end() &&
           (member->second.changed_at > model.tried_at ||
            (member->second.Latest() != nullptr &&
             member->second.tried_at > model.tried_at));
  };
  return IsPassing(error) ||
         (absl::IsResourceExhausted(error) && unpinned_at_ > model.tried_at) ||
         (!error.ok() && std::ranges::any_of(model.members, has_changed));
}

bool Updater::MayLoadNow(const std::string& name) const {
  const ModelVersions& model = models_.at(name);
  return DeservesRetry(model) ||
         (!model.claims.empty() && !IsHubAddress(model.claims[0]) &&
          model.LayoutAt(model.claims[0]).fingerprint != model.tried);
}

absl::Status Updater::Load(const std::string& name) {
  ModelVersions& model = models_.at(name);
  {
    const auto lock = catalog_.Lock();
    model.is_wanted = true;
  }
  Round round;
  const bool has_served = model.Latest() != nullptr;
  absl::Status status = Update(name, round);
  // As at the start, where nobody would ask again.
  for (int loads = 2;
       absl::IsAborted(status) && !has_served &&
       options_.mode == ControlMode::kOnDemand && loads <= kMostLoadsInARow;
       ++loads) {
    round.seen.clear();
    round.tolerates_changes = loads == kMostLoadsInARow;
    status = Update(name, round);
  }
  // An ensemble among them must go before its own members can.
  while (!status.ok()) {
    const auto unneeded = std::ranges::find_if(
        round.brought_in, std::bind_front(&Updater::IsUnneeded, this));
    if (unneeded == round.brought_in.end()) break;
    Drop(*unneeded, /*with_members=*/false);
  }
  return status.ok() ? model.Latest()->CheckMembers() : status;
}

absl::Status Updater::Update(const std::string& name, Round& round) {
  ModelVersions& model = models_.at(name);
  if (!round.seen.insert(name).second) return model.FirstError();
  in_hand_.insert(name);
  if (model.claims.empty()) {
    return absl::NotFoundError(
        absl::StrCat("model ", Quoted(name), " has left the repository"));
  }
  const absl::StatusOr<std::string> path =
      hub_.LocalPathOf(model.claims.front());
  if (!path.ok()) return Reject(name, path.status());
  const ModelLayout layout = model.LayoutAt(*path);
  const bool has_settled =
      std::exchange(model.seen, layout.fingerprint) == layout.fingerprint;
  bool retries = !round.waits_to_settle;
  if (round.waits_to_settle && !has_settled) {
    round.is_settling |= layout.fingerprint != model.tried;
    return absl::OkStatus();
  }
  model.needs_look = !has_settled;
  if (round.waits_to_settle && layout.fingerprint == model.tried) {
    // A broken ensemble gets another try when one of its members has changed,
    // and a model that found no room when there may be some.
    if (model.FirstError().ok()) return absl::OkStatus();
    UpdateMembers(name, round).IgnoreError();
    retries = DeservesRetry(model) ||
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
      model.members.insert(catalog_.OwnName(member));
    status = UpdateMembers(name, round);
  }
  if (!status.ok()) return Reject(name, status);
  bool has_loaded = false;
  const auto load = [&](int64_t number) -> absl::StatusOr<ModelPtr> {
    if (stopping_) return ShuttingDown();
    {
      const auto lock = catalog_.Lock();
      model.loading = number;
    }
    const VersionFiles& files = layout.versions.at(number);
    const Clock::time_point start = Clock::now();
    ASSIGN_OR_RETURN(
        ModelPtr loaded,
        AwaitLoad({name, absl::StrCat(number), files.path, layout.folder,
                   *config, std::bind_front(&Catalog::Find, &catalog_)},
                  files));
    // It could be made of parts of two versions.
    if (has_started_ && !round.tolerates_changes &&
        model.LayoutAt(*path).versions[number].fingerprint !=
            files.fingerprint) {
      LogWarning(absl::StrCat("dropping ", Quoted(name),
                              ": its files changed while it loaded"));
      return absl::AbortedError("its files changed while it loaded");
    }
    has_loaded = true;
    const auto lock = catalog_.Lock();
    model.load_time = Clock::now() - start;
    if (loaded->nesting() > 0) catalog_.AddEnsemble(loaded);
    return loaded;
  };
  std::map<int64_t, Version> versions =
      ChooseVersions(model.versions, layout, **config, retries, load);
  MemoryReport memory;
  for (const auto& [number, version] : versions) {
    if (version.model != nullptr) memory += version.model->MeasureMemory();
  }
  const auto lock = catalog_.Lock();
  model.versions.swap(versions);
  model.weight_bytes = memory.weight_bytes_on_host();
  model.device_weight_bytes = std::move(memory.device_weight_bytes);
  model.tried_at = Clock::now();
  model.loading.reset();
  model.error = model.versions.empty()
                    ? Invalid("version_policy selects no version")
                    : absl::OkStatus();
  if (model.FirstError().ok()) model.members_in_use.clear();
  if (has_loaded || model.FirstError().ok())
    model.members_in_use.insert(model.members.begin(), model.members.end());
  return model.FirstError();
}

absl::StatusOr<ModelPtr> Updater::AwaitLoad(const ModelSpec& spec,
                                            const VersionFiles& files) {
  if (auto early = early_.Take(files)) return *std::move(early);
  working_.unlock();
  const absl::Cleanup go_on = [this] { working_.lock(); };
  return loader_.Load(spec);
}

absl::Status Updater::Reject(const std::string& name,
                             const absl::Status& error) {
  LogError(absl::StrCat("cannot load ", Quoted(name), ": ", error.message()));
  const auto lock = catalog_.Lock();
  models_.at(name).tried_at = Clock::now();
  return models_.at(name).error = error;
}

absl::Status Updater::UpdateMembers(const std::string& name, Round& round) {
  if (round.depth == kMostRecursion) return NestedTooDeep();
  ++round.depth;
  absl::Status passing_error;
  for (const std::string& member : models_.at(name).members) {
    const auto found = models_.find(member);
    if (found == models_.end()) continue;
    {
      const auto lock = catalog_.Lock();
      if (!std::exchange(found->second.is_wanted, true))
        round.brought_in.insert(member);
    }
    // No later poll would come back to a member that loads on demand.
    const bool waits = round.waits_to_settle;
    round.waits_to_settle &= options_.mode != ControlMode::kOnDemand ||
                             found->second.Latest() != nullptr;
    const absl::Status status =
        has_started_ ? Update(member, round) : UpdateAtStart(member, round);
    round.waits_to_settle = waits;
    if (IsPassing(status) && found->second.Latest() == nullptr)
      passing_error.Update(Annotate(status, "member " + Quoted(member)));
  }
  --round.depth;
  RETURN_IF_ERROR(passing_error);
  return CheckNoCycle(models_, name);
}

void Updater::DropCallers(const std::string& name) {
  if (options_.mode != ControlMode::kOnDemand) return;
  for (auto& [other, caller] : models_) {
    // That also ends a cycle.
    if (caller.members_in_use.erase(name) == 0 || other == name) continue;
    DropForNow(other, ", which depends on a model that is being unloaded");
  }
}

void Updater::DropForNow(const std::string& name, const char* why) {
  const bool is_pinned = models_.at(name).is_asked_for;
  Drop(name, /*with_members=*/false, why);
  const auto lock = catalog_.Lock();
  models_.at(name).is_asked_for = is_pinned;
}

void Updater::Drop(const std::string& name, bool with_members,
                   const char* why) {
  DropCallers(name);
  LogInfo(absl::StrCat("unloading ", Quoted(name), why));
  ModelVersions& model = models_.at(name);
  if (model.is_asked_for && model.Latest() != nullptr)
    unpinned_at_ = Clock::now();
  std::set<std::string> members = model.members;
  members.merge(model.members_in_use);
  {
    const auto lock = catalog_.Lock();
    model = {.claims = model.claims,
             .unloads = model.unloads + 1,
             .glance = model.glance,
             .changed_at = model.changed_at};
  }
  for (const std::string& member : members) {
    if (with_members && IsUnneeded(member)) Drop(member, /*with_members=*/true);
  }
}

bool Updater::IsUnneeded(const std::string& member) const {
  const auto found = models_.find(member);
  return found != models_.end() && found->second.is_wanted &&
         !found->second.is_asked_for &&
         std::ranges::none_of(models_, [&](const auto& other) {
           return other.second.members_in_use.contains(member);
         });
}

}  // namespace inferry
