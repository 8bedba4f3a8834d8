// The open sequences: finds the one that a step belongs to, and ends those that
// are no longer used.

#ifndef SERVER_TASKS_SEQUENCES_H_
#define SERVER_TASKS_SEQUENCES_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <variant>

#include "absl/functional/function_ref.h"
#include "server/tasks/sequence.h"

namespace inferry {

// A request's place in a sequence.
struct SequenceMark {
  // A client's number or text, or the stream that is the sequence.
  using Id = std::variant<std::monostate, uint64_t, std::string, const void*>;

  bool IsSet() const { return id != Id() || starts || ends; }

  Id id;
  bool starts = false;
  bool ends = false;
};

// Thread-safe, and never waits for a step to run.
class Sequences {
 public:
  static constexpr size_t kMostOpen = 10000;
  static constexpr size_t kMaxIdBytes = 128;

  // Binds a step's request to the view of the version that will run it.
  using Bind = absl::FunctionRef<absl::StatusOr<Inputs>(const Servable&)>;

  struct Addressed {
    ModelPtr model;       // What would answer a request without state.
    std::string version;  // As the request names it.
    SequenceMark mark;
    TicketPtr ticket;
  };
  using Done = std::function<void(const Servable&, absl::StatusOr<Results>)>;

  // As Repository::CountUnloads.
  using CountUnloads =
      std::function<std::optional<uint64_t>(const std::string& model)>;

  Sequences(MemoryBudget& budget, CountUnloads count_unloads)
      : count_unloads_(std::move(count_unloads)), budget_(budget) {}

  // It may be, although the version that has replaced its own keeps no state.
  bool IsOpen(const Addressed& step) const;
  // Calls `done` exactly once. The answer has been counted.
  void Step(const Addressed& step, Bind bind, Done done);
  // For a step that will not run. If it starts or ends its sequence, later ones
  // must not go on from the state that it was meant to drop.
  void OnRefused(const Addressed& step);

  // Ends those that have been idle, whose stream is over, or whose model has
  // been unloaded. Idle time is measured from call to call.
  void Sweep(Clock::time_point now);

  size_t size() const;

 private:
  struct Key {
    auto operator<=>(const Key&) const = default;

    SequenceMark::Id id;
    std::string model;
    std::string owner;
  };
  struct Open {
    std::shared_ptr<Sequence> sequence;  // Null once its model is unloaded.
    // While this is held, no other stream can get its address.
    std::weak_ptr<const void> stream;
    std::optional<uint64_t> unloads;  // At its start.
    Clock::time_point last_active;
  };

  static Key KeyOf(const Addressed& step);
  // Null if the step starts one.
  absl::StatusOr<std::shared_ptr<Sequence>> Find(const Addressed& step) const;
  absl::StatusOr<std::shared_ptr<Sequence>> Begin(const Addressed& step);
  void End(const Key& key);

  const CountUnloads count_unloads_;
  StateBudget budget_;
  mutable std::mutex mutex_;
  std::map<Key, Open> open_;
  std::atomic<uint64_t> streams_ = 0;
};

}  // namespace inferry

#endif  // SERVER_TASKS_SEQUENCES_H_
