#include "server/repository/repository.h"

#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "server/base/log.h"
#include "server/base/text.h"

namespace inferry {
namespace {

absl::StatusOr<std::unique_ptr<ServedModel>> LoadOne(
    const std::string& name, const std::vector<std::string>& paths,
    const ServingResources& resources) {
  if (paths.size() > 1) {
    return Invalid(absl::StrJoin(paths, " and "),
                   " give the same name; rename all but one");
  }
  LogInfo(absl::StrCat("loading ", Quoted(name), " from ", paths.front()));
  const Clock::time_point start = Clock::now();
  ASSIGN_OR_RETURN(std::unique_ptr<ServedModel> model, CatchExceptions([&] {
                     return ServedModel::Load(name, paths.front(), resources);
                   }));
  const Network& network = model->network();
  LogInfo(absl::StrFormat("loaded %s in %.2f s on %s%s%s", Quoted(name),
                          Seconds(Clock::now() - start), model->ListContexts(),
                          network.batchable() ? "" : "; it is not batched: ",
                          network.unbatchable_reason()));
  return model;
}

}  // namespace

absl::Status Repository::Load(const ModelPaths& paths,
                              const ServingResources& resources) {
  bool any_loaded = false;
  for (const auto& [name, claims] : paths) {
    const auto& model =
        index_.emplace(name, LoadOne(name, claims, resources)).first->second;
    any_loaded |= model.ok();
    if (!model.ok()) {
      LogError(absl::StrCat("cannot load ", Quoted(name), ": ",
                            model.status().message()));
    }
  }
  if (!any_loaded) return absl::FailedPreconditionError("no model has loaded");
  loaded_ = true;
  return absl::OkStatus();
}

absl::StatusOr<const Repository::Index*> Repository::List() const {
  if (!loaded_) {
    return absl::UnavailableError(
        "the server is still loading its models; wait until it is ready");
  }
  return &index_;
}

absl::StatusOr<const Repository::Index::value_type*> Repository::FindEntry(
    const std::string& name) const {
  ASSIGN_OR_RETURN(const Index* index, List());
  if (const auto entry = index->find(name); entry != index->end()) {
    return &*entry;
  }
  const std::string known = absl::StrJoin(
      *index, ", ",
      [](std::string* out, const auto& entry) { out->append(entry.first); });
  if (name.empty()) return Invalid("set `model` to one of: ", known);
  return absl::NotFoundError(absl::StrCat("there is no model ", Quoted(name),
                                          "; this server has: ", known));
}

absl::StatusOr<const ServedModel*> Repository::Find(
    const std::string& name) const {
  ASSIGN_OR_RETURN(const Index::value_type* entry, FindEntry(name));
  const auto& model = entry->second;
  if (model.ok()) return model->get();
  return absl::FailedPreconditionError(absl::StrCat(
      "model ", Quoted(name), " did not load: ", model.status().message()));
}

void Repository::UpdateMemoryMetrics() const {
  if (!loaded_) return;
  for (const auto& [name, model] : index_) {
    if (model.ok()) (*model)->metrics().SetMemory((*model)->memory());
  }
}

}  // namespace inferry
