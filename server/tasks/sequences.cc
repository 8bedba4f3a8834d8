#include "server/tasks/sequences.h"

#include <utility>
#include <vector>

#include "engine/base/status.h"
#include "server/base/text.h"
#include "server/servables/sequencing.h"

namespace inferry {
namespace {

bool IsStream(const SequenceMark::Id& id) {
  return std::holds_alternative<const void*>(id);
}

absl::Status CheckId(const SequenceMark::Id& id) {
  if (id == SequenceMark::Id())
    return Invalid("`sequence_start` and `sequence_end` need a `sequence_id`");
  const auto* const text = std::get_if<std::string>(&id);
  if (text == nullptr || text->size() <= Sequences::kMaxIdBytes)
    return absl::OkStatus();
  return Invalid("`sequence_id` may have ", Sequences::kMaxIdBytes, " bytes");
}

absl::Status NotOpen(const SequenceMark::Id& id) {
  const auto* const text = std::get_if<std::string>(&id);
  return Invalid(
      "sequence ",
      text != nullptr ? Quoted(*text) : absl::StrCat(std::get<uint64_t>(id)),
      " is not open: it has ended, has been idle too long, or was never "
      "started on this server. Start one with `sequence_start`");
}

// A step that waits holds its tensors meanwhile.
absl::Status HoldStep(const Signature& view, const Inputs& inputs,
                      Ticket& ticket) {
  size_t bytes = 0;
  for (const std::optional<Tensor>& tensor : inputs.tensors) {
    if (!tensor) continue;
    bytes += tensor->byte_size();
    if (view.limits_batch && tensor->rank() > 0 && tensor->shape()[0] != 1) {
      return Invalid("a step of a sequence has a batch of 1, not ",
                     tensor->shape()[0]);
    }
  }
  return ticket.HoldInputs(bytes);
}

}  // namespace

Sequences::Key Sequences::KeyOf(const Addressed& step) {
  return {step.mark.id, step.model->name(), step.ticket->owner};
}

bool Sequences::IsOpen(const Addressed& step) const {
  const std::lock_guard lock(mutex_);
  return !open_.empty() && open_.contains(KeyOf(step));
}

size_t Sequences::size() const {
  const std::lock_guard lock(mutex_);
  return open_.size();
}

absl::StatusOr<std::shared_ptr<Sequence>> Sequences::Find(
    const Addressed& step) const {
  RETURN_IF_ERROR(CheckId(step.mark.id));
  if (!step.mark.starts) {
    const std::optional<uint64_t> unloads = count_unloads_(step.model->name());
    const std::lock_guard lock(mutex_);
    if (const auto found = open_.find(KeyOf(step)); found != open_.end()) {
      const std::shared_ptr<Sequence>& own = found->second.sequence;
      if (own != nullptr && found->second.unloads == unloads) {
        const std::string& version = own->model()->version();
        if (step.version.empty() || step.version == version) return own;
        return Invalid("this sequence runs on version ", version, ", not ",
                       Quoted(step.version));
      }
      if (!IsStream(step.mark.id)) return NotOpen(step.mark.id);
      return absl::FailedPreconditionError(
          "it was unloaded, and this stream's state with it; open a new "
          "stream");
    }
  }
  if (step.model->signature().sequencing == nullptr) {
    return Invalid(
        "it keeps no state, so a request may have no `sequence_id`; see "
        "`state` in inferry.json");
  }
  if (step.mark.starts || IsStream(step.mark.id)) return nullptr;
  return NotOpen(step.mark.id);
}

absl::StatusOr<std::shared_ptr<Sequence>> Sequences::Begin(
    const Addressed& step) {
  std::optional<uint64_t> number;
  if (const auto* own = std::get_if<uint64_t>(&step.mark.id)) number = *own;
  // Far from the numbers that clients count up.
  if (IsStream(step.mark.id)) number = INT32_MAX - streams_++ % (INT32_MAX / 2);
  ASSIGN_OR_RETURN(std::shared_ptr<Sequence> sequence,
                   Sequence::Start(step.model, number, budget_));
  const Key key = KeyOf(step);
  // The sequence that this replaces is freed after the lock.
  Open entry = {sequence, step.ticket->stream, count_unloads_(key.model)};
  const std::lock_guard lock(mutex_);
  if (open_.size() >= kMostOpen && !open_.contains(key)) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the server has ", kMostOpen, " sequences open; end some first"));
  }
  std::swap(open_[key], entry);
  return sequence;
}

void Sequences::End(const Key& key) {
  decltype(open_)::node_type ended;  // Freed after the lock.
  const std::lock_guard lock(mutex_);
  ended = open_.extract(key);
}

void Sequences::OnRefused(const Addressed& step) {
  if (step.mark.starts || step.mark.ends) End(KeyOf(step));
}

void Sequences::Step(const Addressed& step, Bind bind, Done done) {
  ModelPtr model = step.model;
  std::shared_ptr<Sequence> sequence;
  Inputs inputs;
  const absl::Status status = CatchExceptions([&] {
    ASSIGN_OR_RETURN(sequence, Find(step));
    if (sequence != nullptr) model = sequence->model();
    ASSIGN_OR_RETURN(inputs, bind(*model));
    RETURN_IF_ERROR(
        HoldStep(ShownView(model->signature()), inputs, *step.ticket));
    if (sequence == nullptr) {
      ASSIGN_OR_RETURN(sequence, Begin(step));
    }
    return absl::OkStatus();
  });
  if (!status.ok()) {
    OnRefused(step);
    return done(*model, model->Count(Task::kPredict, *step.ticket, status));
  }
  if (step.mark.ends) End(KeyOf(step));
  sequence->Submit({std::move(inputs), step.mark.ends, step.ticket,
                    [&answering = *model,
                     done = std::move(done)](absl::StatusOr<Results> made) {
                      done(answering, std::move(made));
                    }});
}

void Sequences::Sweep(Clock::time_point now) {
  std::vector<std::shared_ptr<Sequence>> ended;  // Freed after the lock.
  const std::lock_guard lock(mutex_);
  std::map<std::string, std::optional<uint64_t>> unloads_by_model;
  for (auto at = open_.begin(); at != open_.end();) {
    auto& [sequence, stream, unloads, last_active] = at->second;
    const auto [current, is_new] =
        unloads_by_model.try_emplace(at->first.model);
    if (is_new) current->second = count_unloads_(at->first.model);
    if (!unloads || unloads != current->second)
      ended.push_back(std::exchange(sequence, nullptr));
    // A stream's entry outlasts its state, or it would start afresh unnoticed.
    bool is_over = IsStream(at->first.id) ? stream.expired() : !sequence;
    if (!IsStream(at->first.id) && !is_over) {
      if (sequence->WasActive()) last_active = now;
      is_over = now - last_active >
                sequence->model()->signature().sequencing->idle_time;
    }
    if (is_over) ended.push_back(std::exchange(sequence, nullptr));
    at = is_over ? open_.erase(at) : std::next(at);
  }
}

}  // namespace inferry
