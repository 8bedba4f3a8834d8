#include "server/repository/on_demand.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "engine/base/status.h"
#include "server/base/log.h"
#include "server/base/overload.h"
#include "server/base/text.h"

namespace inferry {
namespace {

// So that requests for what is not there cannot keep the control thread busy.
constexpr std::chrono::milliseconds kLookPause(200);
constexpr size_t kMostUnknownNames = 64;
// For a broken model whose files have not changed.
constexpr std::chrono::minutes kRetryPause(1);

}  // namespace

OnDemand::OnDemand(Catalog& catalog, Updater& updater, Loader& loader,
                   Alarm& control, const std::atomic<bool>& stopping)
    : catalog_(catalog),
      updater_(updater),
      loader_(loader),
      control_(control),
      stopping_(stopping),
      evictor_(catalog, updater, loader) {
  Ledger::Get().SetKeeper(&evictor_);
}

OnDemand::~OnDemand() { Ledger::Get().SetKeeper(nullptr); }

void OnDemand::WhenLoaded(const std::string& name, const TicketPtr& ticket,
                          Done done) {
  const Clock::time_point now = Clock::now();
  std::unique_lock lock(mutex_);
  std::unique_lock catalog_lock = catalog_.Lock();
  Models& models = catalog_.models();
  const auto model = name.empty() && models.size() == 1
                         ? models.begin()
                         : models.find(catalog_.OwnName(name));
  const bool is_known = model != models.end();
  const std::string own = is_known ? model->first : name;
  ModelPtr held;
  bool waits = waiting_.contains(own);
  if (is_known) {
    model->second.used_at = now;
    held = model->second.is_draining ? nullptr : model->second.Latest();
  }
  if (!waits && !is_known) {
    waits =
        !own.empty() && std::ranges::count_if(waiting_, [&](const auto& entry) {
                          return !models.contains(entry.first);
                        }) < kMostUnknownNames;
  } else if (!waits && held == nullptr) {
    ModelVersions& cold = model->second;
    const absl::Status error = cold.FirstError();
    // A look at a broken one's files is not worth a wait behind other loads.
    const auto is_loading = [](const auto& entry) {
      return entry.second.loading.has_value();
    };
    waits = cold.is_draining || error.ok() || IsPassing(error) ||
            now - cold.tried_at >= kRetryPause ||
            (now - cold.looked_at >= kLookPause &&
             std::ranges::none_of(models, is_loading));
    if (waits) cold.looked_at = now;
  }
  catalog_lock.unlock();
  if (!waits || is_closed_ || stopping_) {
    lock.unlock();
    return done(waits ? ShuttingDown() : absl::OkStatus());
  }
  const auto [waiters, is_first] = waiting_.try_emplace(own);
  waiters->second.push_back({ticket, std::move(done), now});
  if (is_first) control_.Soon([this, own] { Serve(own); });
}

bool OnDemand::HasWaiters() const {
  const std::lock_guard lock(mutex_);
  return !waiting_.empty();
}

void OnDemand::Close(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  served_.wait_until(lock, deadline, [this] { return waiting_.empty(); });
}

void OnDemand::Serve(const std::string& name) {
  std::unique_lock lock(mutex_);
  if (waiting_.at(name).empty()) {
    waiting_.erase(name);
    return served_.notify_all();
  }
  lock.unlock();
  ModelPtr held;
  const absl::Status status =
      stopping_ ? ShuttingDown() : LoadWithRoom(name, held);
  for (lock.lock(); !waiting_.at(name).empty(); lock.lock()) {
    const std::vector<Waiter> waiters = std::exchange(waiting_.at(name), {});
    lock.unlock();
    for (const Waiter& waiter : waiters) Answer(waiter, status);
  }
  waiting_.erase(name);
  served_.notify_all();
  lock.unlock();
  Tidy();
}

absl::Status OnDemand::LoadWithRoom(const std::string& name, ModelPtr& held) {
  constexpr int kMostTries = 4;
  absl::Status status;
  for (int tries = 1; tries <= kMostTries; ++tries) {
    evictor_.Recount();
    status = updater_.Work([&] {
      absl::Status loaded = Load(name);
      held = catalog_.Find(name, "").value_or(nullptr);
      return loaded;
    });
    evictor_.EndDraining();
    // The ledger makes room for a load's large blocks, but its small ones fail
    // it at once.
    const size_t more = Ledger::Get().capacity() / 8;
    if (!OverloadOf(status) ||
        evictor_.SpareBytes(/*is_for_load=*/false) < more)
      break;
    evictor_.EvictIdle(more, Clock::duration::max());
  }
  return stopping_ ? ShuttingDown() : Annotate(status, "model " + Quoted(name));
}

// A model that is unknown or broken is no error here: its requests get the
// repository's own.
absl::Status OnDemand::Load(const std::string& name) {
  const absl::StatusOr<std::string> own = updater_.Locate(name);
  if (!own.ok()) return absl::OkStatus();
  const ModelVersions& model = catalog_.models().at(*own);
  if (model.Latest() != nullptr) return absl::OkStatus();
  if (!model.FirstError().ok() && Clock::now() - model.tried_at < kRetryPause &&
      !updater_.MayLoadNow(*own))
    return absl::OkStatus();
  absl::Status status = updater_.Load(*own);
  if (model.Latest() != nullptr || !IsPassing(status)) return absl::OkStatus();
  updater_.DropForNow(*own, ": it cannot load just now");
  return status;
}

void OnDemand::Answer(const Waiter& waiter, const absl::Status& status) const {
  const Clock::time_point now = Clock::now();
  loader_.metrics().loads().ObserveColdWait(now - waiter.since);
  waiter.ticket->timeline.spans.push_back(
      {RequestStage::kLoad, waiter.since, now});
  const absl::Status answered = CatchExceptions([&] {
    waiter.done(status.ok() ? waiter.ticket->caller.CheckWants(
                                  now, "while the model loaded")
                            : status);
    return absl::OkStatus();
  });
  if (!answered.ok())
    LogError(absl::StrCat("a request that waited for its model was lost: ",
                          answered.message()));
}

void OnDemand::Sweep() {
  evictor_.Recount();
  const Clock::time_point now = Clock::now();
  std::vector<Waiter> ended;
  std::unique_lock lock(mutex_);
  for (auto& [name, waiters] : waiting_) {
    std::vector<Waiter> left;
    for (Waiter& waiter : waiters)
      (waiter.ticket->caller.CheckWants(now).ok() ? left : ended)
          .push_back(std::move(waiter));
    waiters = std::move(left);
  }
  lock.unlock();
  for (const Waiter& waiter : ended) Answer(waiter, absl::OkStatus());
}

void OnDemand::Tidy() {
  evictor_.EndDraining();
  evictor_.Recount();
  evictor_.KeepHeadroom();
}

}  // namespace inferry
