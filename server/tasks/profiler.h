// Lists and times the steps of a model while it serves. The work is done on one
// thread of low priority, and takes no worker, queue or metric from requests.

#ifndef SERVER_TASKS_PROFILER_H_
#define SERVER_TASKS_PROFILER_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/runtime/step_times.h"
#include "server/base/alarm.h"
#include "server/base/ticket.h"
#include "server/servables/servable.h"

namespace inferry {

struct Profile {
  std::vector<DataDesc> inputs;  // With the sizes that ran.
  StepTimes times;
};

// Thread-safe. Only Stop waits. Each `done` is called once, at once or on the
// profiler's thread.
class Profiler {
 public:
  static constexpr int kMostRuns = 20;
  // No run starts later than this after the first.
  static constexpr std::chrono::seconds kMostTime{2};
  static constexpr int kMostSize = 1024;

  template <typename Result>
  using Done = std::function<void(const absl::StatusOr<Result>&)>;

  explicit Profiler(std::function<Clock::time_point()> now = Clock::now);
  ~Profiler() { Stop(); }

  void ListSteps(ModelPtr model, TicketPtr ticket,
                 Done<std::vector<StepReport>> done);

  // Runs one row: seeded, with `size` for each open size but the batch's. With
  // no `size`, a model of pictures gets a grey one. The inputs count against
  // the ticket's memory, and its caller may end the runs early. Overloaded
  // while another profile is under way.
  void TimeSteps(ModelPtr model, std::optional<int> size, TicketPtr ticket,
                 Done<Profile> done);

  // Refuses further work, and returns when all has been answered. A profile
  // ends with the run that is in progress.
  void Stop();

 private:
  template <typename Result>
  void Queue(TicketPtr ticket, std::function<absl::StatusOr<Result>()> work,
             Done<Result> done);
  absl::Status CheckWanted(const Caller& caller) const;
  absl::StatusOr<Profile> Measure(const Servable& model,
                                  std::optional<int> size,
                                  Ticket& ticket) const;

  const std::function<Clock::time_point()> now_;
  std::mutex mutex_;  // Keeps work from being queued behind Stop.
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> is_timing_ = false;
  Alarm thread_;  // Last, so that its work ends first.
};

}  // namespace inferry

#endif  // SERVER_TASKS_PROFILER_H_
