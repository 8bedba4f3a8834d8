#include "server/servables/ensemble/ensemble_run.h"

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include "engine/base/status.h"
#include "server/base/text.h"
#include "server/servables/repeat_row.h"

namespace inferry {
namespace {

// As in Triton, a batch of 1 passes between models with and without a batch
// axis, and so does a number with and without an axis of its own.
Tensor Conformed(const Tensor& tensor, const Shape& pattern, int64_t rows) {
  const Shape& shape = tensor.shape();
  if (Fits(shape, pattern)) return tensor;
  std::vector<Shape> others;
  // Of a larger batch, this would make one row of many.
  if (rows == 1) {
    Shape& leading = others.emplace_back(shape);
    leading.insert(leading.begin(), 1);
  }
  if (shape.size() == 1) others.push_back({shape.front(), 1});
  if (!shape.empty() && shape.front() == 1)
    others.emplace_back(shape.begin() + 1, shape.end());
  if (shape.size() == 2 && shape.back() == 1) others.push_back({shape.front()});
  for (Shape& other : others) {
    if (Fits(other, pattern)) return tensor.Reshaped(std::move(other));
  }
  return tensor;
}

class EnsembleRun : public std::enable_shared_from_this<EnsembleRun> {
 public:
  explicit EnsembleRun(EnsembleRequest request)
      : request_(std::move(request)),
        plan_(request_.plan),
        values_(plan_.tensors.size()),
        uses_left_(plan_.tensors.size()),
        steps_(plan_.steps.size()) {}

  void Begin() {
    const size_t input_count = request_.inputs.size();
    for (size_t i = 0; i < input_count; ++i) {
      if (std::optional<WireValue>& input = request_.inputs[i])
        values_[i] = std::exchange(*input, {});
    }
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      if (request_.members[i] == nullptr) continue;
      steps_[i].inputs_missing = plan_.steps[i].inputs.size();
      for (const auto& input : plan_.steps[i].inputs)
        ++uses_left_[input.tensor];
    }
    for (const int output : request_.outputs)
      ++uses_left_[plan_.outputs[output]];
    std::vector<int> ready;
    for (size_t i = 0; i < input_count; ++i) Announce(i, ready);
    running_ = ready.size();
    starts_several_ = ready.size() > 1;
    for (const int step : ready) Launch(step, /*is_later=*/false);
  }

 private:
  using Made = std::vector<std::pair<int, Tensor>>;

  struct StepState {
    size_t inputs_missing = 0;
    bool was_asked = false;  // And so has its place at the gate.
    bool has_ended = false;
  };

  // The tensor exists now. Adds the steps that waited only for it.
  void Announce(size_t tensor, std::vector<int>& ready) {
    for (const int reader : plan_.tensors[tensor].readers) {
      if (request_.members[reader] != nullptr &&
          --steps_[reader].inputs_missing == 0)
        ready.push_back(reader);
    }
  }

  TicketPtr NewChild(bool is_later) {
    TicketPtr child = NewChildTicket(request_.ticket);
    const Caller& parent = request_.ticket->caller;
    child->caller.is_later_step |= is_later;
    child->caller.has_siblings |= starts_several_;
    child->caller.cancelled = [this, &parent] {
      return has_failed_ || (parent.cancelled && parent.cancelled());
    };
    if (!parent.pace) return child;
    // One crowded member is reason enough for a stream to slow down.
    child->caller.pace = [this, &parent](bool is_crowded) {
      if (is_crowded) is_crowded_ = true;
      parent.pace(is_crowded_);
    };
    return child;
  }

  void Launch(int step, bool is_later) {
    const absl::Status status = CatchExceptions([&] {
      Enter(step, NewChild(is_later));
      return absl::OkStatus();
    });
    if (!status.ok()) End(step, status);
  }

  void Enter(int step, const TicketPtr& child) {
    if (request_.gates.empty()) return Ask(step, child);
    request_.gates[step].Enter(child->caller,
                               [self = shared_from_this(), step,
                                child](const absl::StatusOr<bool>& has_waited) {
                                 if (!has_waited.ok())
                                   return self->End(step, has_waited.status());
                                 // It was accepted before, even if the server
                                 // now stops.
                                 child->caller.is_later_step |= *has_waited;
                                 self->Ask(step, child);
                               });
  }

  void Ask(int step, const TicketPtr& child) {
    steps_[step].was_asked = true;
    const Servable& member = *request_.members[step];
    PredictQuery query;
    for (const auto& output : plan_.steps[step].outputs) {
      if (IsNeeded(output.tensor)) query.outputs.push_back(output.port);
    }
    absl::StatusOr<Inputs> inputs =
        CatchExceptions([&] { return TakeInputs(step); });
    const bool may_lack_row_axis =
        inputs.ok() && PortsOf(step).MayLoseRowAxis(*inputs);
    member.Ask(std::move(query), std::move(inputs), child,
               [self = shared_from_this(), step, child,
                may_lack_row_axis](const absl::StatusOr<Results>& results) {
                 self->AddTimes(*child);
                 child->memory.Set(0);  // Its outputs pass to the parent.
                 if (!results.ok()) return self->End(step, results.status());
                 self->End(step, CatchExceptions([&] {
                             return self->OutputsOf(step, *results,
                                                    may_lack_row_axis);
                           }));
               });
  }

  // For a step that has not ended, whose outputs nobody has used yet.
  bool IsNeeded(int tensor) {
    const std::lock_guard lock(mutex_);
    return uses_left_[tensor] > 0;
  }

  // These two need mutex_. A tensor is shared, and stays in the request's
  // charge until its last use ends. Pictures are copied for every reader but
  // the last.
  absl::StatusOr<WireValue> Use(int tensor) {
    WireValue& value = values_[tensor];
    if (std::holds_alternative<Tensor>(value)) return value;
    if (--uses_left_[tensor] == 0) return std::exchange(value, Strings());
    RETURN_IF_ERROR(request_.ticket->memory.Grow(BytesOf(value)));
    return value;
  }

  void EndUse(int tensor) {
    WireValue& value = values_[tensor];
    if (std::holds_alternative<Strings>(value) || --uses_left_[tensor] > 0)
      return;
    MemoryCharge& memory = request_.ticket->memory;
    if (plan_.tensors[tensor].maker >= 0)
      memory.Set(memory.bytes() - BytesOf(value));
    value = {};
  }

  const Signature& PortsOf(int step) const {
    return plan_.steps[step].PortsOf(request_.members[step]->signature());
  }

  absl::StatusOr<Inputs> TakeInputs(int step) {
    const Signature& member = PortsOf(step);
    std::vector<WireTensor> given;
    std::unique_lock lock(mutex_);
    for (const auto& [name, tensor] : plan_.steps[step].inputs) {
      if (plan_.tensors[tensor].maker < 0 && !request_.inputs[tensor]) continue;
      ASSIGN_OR_RETURN(WireValue value, Use(tensor));
      auto* const numbers = std::get_if<Tensor>(&value);
      if (numbers != nullptr && !member.input_ranks_vary) {
        *numbers =
            Conformed(*numbers, member.FindInput(name)->shape, request_.rows);
      }
      given.push_back({name, std::move(value)});
    }
    lock.unlock();
    // With no input to count them from, the rows are the ensemble's.
    const bool has_only_defaults = given.empty() && member.max_batch_size > 0;
    ASSIGN_OR_RETURN(Inputs inputs, member.BindPorts(std::move(given)));
    for (std::optional<Tensor>& tensor : inputs.tensors) {
      if (!has_only_defaults || !tensor) continue;
      ASSIGN_OR_RETURN(tensor, RepeatRow(*tensor, request_.rows));
    }
    return inputs;
  }

  absl::StatusOr<Made> OutputsOf(int step, const Results& results,
                                 bool may_lack_row_axis) {
    const Signature& member = PortsOf(step);
    Made made;
    for (const auto& [name, tensor] : plan_.steps[step].outputs) {
      if (!IsNeeded(tensor)) continue;
      ASSIGN_OR_RETURN(
          Tensor value,
          member.FromModel(*member.FindOutput(name),
                           std::get<std::vector<NamedTensor>>(results),
                           may_lack_row_axis));
      made.emplace_back(tensor, std::move(value));
    }
    return made;
  }

  void AddTimes(Ticket& step) {
    const std::lock_guard lock(mutex_);
    inferry::AddTimes(step, *request_.ticket);
  }

  // After an exception it may be called twice.
  void End(int step, absl::StatusOr<Made> made) {
    std::vector<int> ready;
    std::unique_lock lock(mutex_);
    if (std::exchange(steps_[step].has_ended, true)) return;
    for (const auto& input : plan_.steps[step].inputs) EndUse(input.tensor);
    status_.Update(made.status());
    for (auto& [tensor, value] : std::move(made).value_or(Made())) {
      if (status_.ok())
        status_ = request_.ticket->memory.Grow(value.byte_size());
      if (!status_.ok()) break;
      values_[tensor] = std::move(value);
      Announce(tensor, ready);
    }
    has_failed_ = !status_.ok();
    if (has_failed_) ready.clear();
    running_ += ready.size();
    const bool is_last = --running_ == 0;
    lock.unlock();
    if (steps_[step].was_asked && !request_.gates.empty())
      request_.gates[step].Leave();
    for (const int next : ready) Launch(next, /*is_later=*/true);
    if (is_last) request_.done(CatchExceptions([&] { return Collect(); }));
  }

  absl::StatusOr<Results> Collect() {
    const std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(status_);
    std::vector<NamedTensor> outputs;
    for (const int output : request_.outputs) {
      const DataDesc& desc = request_.signature.model_outputs[output];
      ASSIGN_OR_RETURN(const WireValue value, Use(plan_.outputs[output]));
      EndUse(plan_.outputs[output]);
      Tensor tensor =
          Conformed(std::get<Tensor>(value), desc.shape, request_.rows);
      if (tensor.dtype() != desc.dtype || !Fits(tensor.shape(), desc.shape)) {
        return absl::FailedPreconditionError(absl::StrCat(
            "output ", Quoted(desc.name), " came out as ", TypeString(tensor),
            ", but the ensemble's config expects ", TypeString(desc)));
      }
      RETURN_IF_ERROR(request_.ticket->HoldOutput(tensor.byte_size()));
      outputs.push_back({desc.name, std::move(tensor)});
    }
    return Results(std::move(outputs));
  }

  EnsembleRequest request_;
  const EnsemblePlan& plan_;
  bool starts_several_ = false;
  std::atomic<bool> has_failed_ = false;
  std::atomic<bool> is_crowded_ = false;

  std::mutex mutex_;
  std::vector<WireValue> values_;  // By tensor.
  std::vector<int> uses_left_;
  std::vector<StepState> steps_;
  size_t running_ = 0;
  absl::Status status_;
};

}  // namespace

void RunEnsemble(EnsembleRequest request) {
  std::make_shared<EnsembleRun>(std::move(request))->Begin();
}

}  // namespace inferry
