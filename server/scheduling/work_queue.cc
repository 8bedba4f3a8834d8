#include "server/scheduling/work_queue.h"

#include <utility>

namespace inferry {
namespace {

// One row with no inputs. The work is its sink.
class NoInputs final : public RowSource {
 public:
  explicit NoInputs(size_t bytes) : bytes_(bytes) {}

  std::vector<RowGroup> Groups() const override {
    return {{BatchKey::Alone(RowKind::kTensors, static_cast<int64_t>(bytes_))}};
  }
  size_t ByteSize() const override { return bytes_; }
  std::optional<std::vector<Tensor>> Borrow(RowRange /*rows*/) const override {
    return std::vector<Tensor>();
  }

 private:
  size_t bytes_;
};

}  // namespace

WorkQueue::WorkQueue(Scheduler& scheduler)
    : scheduler_(scheduler),
      queue_(scheduler.AddQueue({{scheduler.host(), *this}})) {}

void WorkQueue::Submit(size_t bytes, Caller caller,
                       std::function<absl::Status()> work,
                       std::function<void(const absl::Status&)> finish) {
  // A stream's pace follows the queue of the network.
  if (caller.pace) caller.pace = [](bool /*is_crowded*/) {};
  scheduler_.Submit(
      queue_,
      {.source = std::make_unique<NoInputs>(bytes),
       .sink = [work = std::move(work)](auto... /*outputs*/) { return work(); },
       .caller = std::move(caller),
       .finish = std::move(finish)});
}

}  // namespace inferry
