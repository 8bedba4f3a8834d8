#include "server/tasks/sequence.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "engine/base/status.h"
#include "server/servables/sequencing.h"

namespace inferry {
namespace {

// So that sequences with little state count too.
constexpr size_t kBytesOfAnySequence = 2 << 10;

absl::StatusOr<Tensor> IdLike(const Tensor& like,
                              std::optional<uint64_t> number) {
  const bool is_signed =
      like.dtype() == DType::kI32 || like.dtype() == DType::kI64;
  const uint64_t most =
      UINT64_MAX >> (64 - 8 * SizeOf(like.dtype()) + (is_signed ? 1 : 0));
  if (!number || *number > most)
    return Invalid("this model's `sequence_id` must be a number up to ", most);
  return Tensor::FromBytes(
      like.dtype(), like.shape(),
      {reinterpret_cast<const char*>(&*number), SizeOf(like.dtype())});
}

// An output may share its memory with a whole batch.
absl::StatusOr<Tensor> OwnCopyOf(const Tensor& tensor) {
  return Tensor::FromBytes(
      tensor.dtype(), tensor.shape(),
      {reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()});
}

}  // namespace

absl::Status StateBudget::Resize(size_t from, size_t to) {
  if (from == to) return absl::OkStatus();
  const std::lock_guard lock(mutex_);
  const size_t all = charge_.bytes() - from + to;
  if (to < from) {
    charge_.Set(all);
    return absl::OkStatus();
  }
  if (all <= size_) return charge_.Grow(to - from);
  return absl::ResourceExhaustedError(absl::StrCat(
      "the state of all sequences may take ", size_,
      " bytes, which is a quarter of the memory budget; end some first"));
}

absl::StatusOr<std::shared_ptr<Sequence>> Sequence::Start(
    ModelPtr model, std::optional<uint64_t> number, StateBudget& budget) {
  const Sequencing& sequencing = *model->signature().sequencing;
  std::shared_ptr<Sequence> sequence(new Sequence(std::move(model), budget));
  for (const ControlInput& control : sequencing.controls) {
    if (control.kind != ControlInput::kId) continue;
    ASSIGN_OR_RETURN(sequence->ids_[control.input],
                     IdLike(control.values[0], number));
  }
  std::vector<Tensor> first;
  first.reserve(sequencing.state.size());
  for (const StateSpec& state : sequencing.state)
    first.push_back(state.initial);
  RETURN_IF_ERROR(sequence->SetState(std::move(first)));
  return sequence;
}

Sequence::~Sequence() { budget_.Resize(bytes_, 0).IgnoreError(); }

bool Sequence::WasActive() {
  const std::lock_guard lock(mutex_);
  return std::exchange(was_active_, is_running_);
}

void Sequence::Submit(SequenceStep step) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(step));
    was_active_ = true;
    if (std::exchange(is_running_, true)) return;
  }
  RunWaiting();
}

void Sequence::RunWaiting() {
  while (true) {
    std::unique_lock lock(mutex_);
    is_running_ = !waiting_.empty();
    if (!is_running_) return;
    SequenceStep step = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();

    // Whichever ends later goes on, Ask or its answer. So steps that are
    // answered at once do not deepen the stack.
    const auto one_has_ended = std::make_shared<std::atomic<bool>>(false);
    absl::StatusOr<Inputs> inputs =
        CatchExceptions([&] { return WithState(step); });
    model_->Ask(
        PredictQuery(), std::move(inputs), step.ticket,
        [self = shared_from_this(), one_has_ended,
         done = std::move(step.done)](absl::StatusOr<Results> made) {
          done(std::move(made));
          if (one_has_ended->exchange(true)) self->RunWaiting();
        },
        [this, &caller = step.ticket->caller](Results made) {
          return KeepState(std::move(made), caller);
        });
    if (!one_has_ended->exchange(true)) return;
  }
}

absl::StatusOr<Inputs> Sequence::WithState(SequenceStep& step) const {
  const Signature& signature = model_->signature();
  const Sequencing& sequencing = *signature.sequencing;
  Inputs all;
  all.tensors.resize(signature.model_inputs.size());
  for (size_t i = 0; i < sequencing.given_inputs.size(); ++i)
    all.tensors[sequencing.given_inputs[i]] = std::move(step.inputs.tensors[i]);
  for (size_t i = 0; i < state_.size(); ++i)
    all.tensors[sequencing.state[i].input] = state_[i];
  for (const auto& [kind, input, values] : sequencing.controls) {
    const bool is_true =
        kind == ControlInput::kReady ||
        (kind == ControlInput::kStart ? is_first_ : step.is_last);
    all.tensors[input] =
        kind == ControlInput::kId ? ids_.at(input) : values[is_true ? 1 : 0];
  }
  return all;
}

absl::StatusOr<Results> Sequence::KeepState(Results results,
                                            const Caller& caller) {
  // A caller who has given up may send the same step again.
  RETURN_IF_ERROR(caller.CheckWants(Clock::now(), "while the step ran"));
  const Signature& signature = model_->signature();
  auto& outputs = std::get<std::vector<NamedTensor>>(results);
  std::vector<Tensor> next;
  for (const StateSpec& state : signature.sequencing->state) {
    ASSIGN_OR_RETURN(next.emplace_back(),
                     OwnCopyOf(outputs.at(state.output).tensor));
  }
  RETURN_IF_ERROR(SetState(std::move(next)));
  is_first_ = false;
  std::erase_if(outputs, [&](const NamedTensor& output) {
    return std::ranges::count(ShownView(signature).model_outputs, output.name,
                              &DataDesc::name) == 0;
  });
  return results;
}

absl::Status Sequence::SetState(std::vector<Tensor> state) {
  size_t bytes = kBytesOfAnySequence;
  for (const Tensor& tensor : state) bytes += tensor.byte_size();
  RETURN_IF_ERROR(budget_.Resize(bytes_, bytes));
  bytes_ = bytes;
  state_ = std::move(state);
  return absl::OkStatus();
}

}  // namespace inferry
