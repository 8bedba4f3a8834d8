// Holds requests until their model is loaded, and loads the models one after
// another, in the order in which they were first asked for.

#ifndef SERVER_REPOSITORY_ON_DEMAND_H_
#define SERVER_REPOSITORY_ON_DEMAND_H_

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/base/alarm.h"
#include "server/base/ticket.h"
#include "server/repository/evictor.h"

namespace inferry {

// Thread-safe. What it is given must outlive it, and `control` must have done
// its work by then.
class OnDemand {
 public:
  using Done = std::function<void(const absl::Status&)>;

  OnDemand(Catalog& catalog, Updater& updater, Loader& loader, Alarm& control,
           const std::atomic<bool>& stopping);
  ~OnDemand();

  // As Repository::WhenLoaded.
  void WhenLoaded(const std::string& name, const TicketPtr& ticket, Done done);
  bool HasWaiters() const;
  // As Repository::FinishDemands.
  void Close(Clock::time_point deadline);
  // Answers the requests that were cancelled or are late.
  void Sweep();
  // After other work of the Updater's, which may have loaded models.
  void Tidy();

 private:
  struct Waiter {
    TicketPtr ticket;
    Done done;
    Clock::time_point since;
  };

  // On the control thread.
  void Serve(const std::string& name);
  // The model is `held` before anything could evict it.
  absl::Status LoadWithRoom(const std::string& name, ModelPtr& held);
  // Inside the Updater's work.
  absl::Status Load(const std::string& name);
  void Answer(const Waiter& waiter, const absl::Status& status) const;

  Catalog& catalog_;
  Updater& updater_;
  Loader& loader_;
  Alarm& control_;
  const std::atomic<bool>& stopping_;
  Evictor evictor_;

  mutable std::mutex mutex_;  // Before the catalog's.
  // A name stays until all its requests have gone on, so none overtakes them.
  std::map<std::string, std::vector<Waiter>> waiting_;
  std::condition_variable served_;
  bool is_closed_ = false;
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_ON_DEMAND_H_
