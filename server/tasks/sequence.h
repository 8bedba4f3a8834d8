// One sequence: its version of a model, its state, and the steps that wait for
// the one before them.

#ifndef SERVER_TASKS_SEQUENCE_H_
#define SERVER_TASKS_SEQUENCE_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "server/base/memory_budget.h"
#include "server/servables/servable.h"

namespace inferry {

// The part of a budget that all sequences' state may take. Thread-safe.
class StateBudget {
 public:
  explicit StateBudget(MemoryBudget& whole)
      : size_(whole.size() / 4), charge_(whole) {}

  // Changes what one sequence holds, unless the rest would not fit.
  absl::Status Resize(size_t from, size_t to);

 private:
  const size_t size_;
  std::mutex mutex_;
  MemoryCharge charge_;
};

struct SequenceStep {
  Inputs inputs;  // As the model's step view has bound them.
  bool is_last = false;
  TicketPtr ticket;
  Servable::Done done;  // Gets the outputs of that view.
};

// Thread-safe. It must be owned by a shared_ptr.
class Sequence : public std::enable_shared_from_this<Sequence> {
 public:
  // `model` has a Sequencing. `number` is the id that a control input gets.
  // `budget` must outlive it.
  static absl::StatusOr<std::shared_ptr<Sequence>> Start(
      ModelPtr model, std::optional<uint64_t> number, StateBudget& budget);
  ~Sequence();

  const ModelPtr& model() const { return model_; }
  // Whether a step waits or runs, or one has ended since this was last asked.
  bool WasActive();

  // Steps run one at a time, in the order given. One that fails leaves the
  // state as it was.
  void Submit(SequenceStep step);

 private:
  Sequence(ModelPtr model, StateBudget& budget)
      : model_(std::move(model)), budget_(budget) {}

  void RunWaiting();
  absl::StatusOr<Inputs> WithState(SequenceStep& step) const;
  absl::StatusOr<Results> KeepState(Results results, const Caller& caller);
  absl::Status SetState(std::vector<Tensor> state);

  const ModelPtr model_;
  StateBudget& budget_;

  // These belong to the running step.
  std::vector<Tensor> state_;
  size_t bytes_ = 0;
  bool is_first_ = true;
  std::map<int, Tensor> ids_;  // By control input.

  std::mutex mutex_;
  std::deque<SequenceStep> waiting_;
  bool is_running_ = false;
  bool was_active_ = true;
};

}  // namespace inferry

#endif  // SERVER_TASKS_SEQUENCE_H_
