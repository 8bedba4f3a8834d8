#include "server/tasks/profiler.h"

#include <random>
#include <utility>

#include "engine/base/status.h"
#include "engine/runtime/seeded_inputs.h"
#include "server/base/overload.h"
#include "server/base/priority.h"
#include "server/base/text.h"
#include "server/servables/network/loaded_network.h"

namespace inferry {
namespace {

absl::StatusOr<std::vector<Tensor>> MadeUpInputs(const Servable& model,
                                                 std::optional<int> size,
                                                 MemoryCharge& memory) {
  // Only an example has true values for what comes with a picture or a text.
  std::vector<Tensor> inputs;
  if (!size) inputs = model.network()->vision().ExampleInputs();
  if (inputs.empty())
    inputs = model.network()->text().ExampleInputs(
        size.value_or(kDefaultSeededSize));
  if (!inputs.empty()) {
    size_t bytes = 0;
    for (const Tensor& input : inputs) bytes += input.byte_size();
    RETURN_IF_ERROR(memory.Admit(memory.bytes() + bytes));
    return inputs;
  }
  std::minstd_rand random;
  for (const DataDesc& input : model.signature().model_inputs) {
    const Shape shape =
        SeededShape(input, /*batch=*/1, size.value_or(kDefaultSeededSize));
    const auto make = [&]() -> absl::StatusOr<Tensor> {
      ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shape));
      // The values are made as floats, and then converted.
      RETURN_IF_ERROR(memory.Admit(
          memory.bytes() + count * (sizeof(float) + SizeOf(input.dtype))));
      return SeededTensor(input.dtype, shape, random);
    };
    ASSIGN_OR_RETURN(
        inputs.emplace_back(),
        Annotate(make(), absl::StrCat("input ", Quoted(input.name))));
  }
  return inputs;
}

}  // namespace

Profiler::Profiler(std::function<Clock::time_point()> now)
    : now_(std::move(now)) {
  thread_.Soon(LowerOwnPriority);
}

void Profiler::ListSteps(ModelPtr model, TicketPtr ticket,
                         Done<std::vector<StepReport>> done) {
  Queue<std::vector<StepReport>>(
      std::move(ticket),
      [model = std::move(model)] { return model->ListSteps(); },
      std::move(done));
}

void Profiler::TimeSteps(ModelPtr model, std::optional<int> size,
                         TicketPtr ticket, Done<Profile> done) {
  if (size && (*size < 1 || *size > kMostSize)) {
    return done(
        Invalid("`size` must be from 1 to ", kMostSize, ", not ", *size));
  }
  if (model->network() == nullptr) {
    return done(absl::FailedPreconditionError(
        "an ensemble or a pipeline has no network of its own; profile its "
        "members"));
  }
  if (is_timing_.exchange(true)) {
    return done(Overloaded(Overload::kCalls, "another profile is under way",
                           kMostTime));
  }
  auto work = [this, model = std::move(model), size, &ticket = *ticket] {
    return Measure(*model, size, ticket);
  };
  Queue<Profile>(std::move(ticket), std::move(work),
                 [this, done = std::move(done)](const auto& profile) {
                   is_timing_ = false;
                   done(profile);
                 });
}

void Profiler::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  thread_.Await([] {});
}

template <typename Result>
void Profiler::Queue(TicketPtr ticket,
                     std::function<absl::StatusOr<Result>()> work,
                     Done<Result> done) {
  std::unique_lock lock(mutex_);
  if (stopping_) {
    lock.unlock();
    return done(ShuttingDown());
  }
  thread_.Soon([this, ticket = std::move(ticket), work = std::move(work),
                done = std::move(done)] {
    const absl::Status wanted = CheckWanted(ticket->caller);
    done(wanted.ok() ? CatchExceptions(work) : wanted);
  });
}

absl::Status Profiler::CheckWanted(const Caller& caller) const {
  return stopping_ ? ShuttingDown()
                   : caller.CheckWants(now_(), "during the profile");
}

absl::StatusOr<Profile> Profiler::Measure(const Servable& model,
                                          std::optional<int> size,
                                          Ticket& ticket) const {
  ASSIGN_OR_RETURN(const std::vector<Tensor> inputs,
                   MadeUpInputs(model, size, ticket.memory));
  Profile profile = {.inputs = model.signature().model_inputs};
  for (size_t i = 0; i < inputs.size(); ++i) {
    profile.inputs[i].shape = inputs[i].shape();
  }
  const Clock::time_point end = now_() + kMostTime;
  do {
    RETURN_IF_ERROR(CheckWanted(ticket.caller));
    ASSIGN_OR_RETURN(
        const std::vector<StepTiming> run,
        Annotate(model.network()->network().Profile(inputs, /*width=*/1),
                 "the model does not run on generated inputs"));
    profile.times.AddRun(run);
  } while (profile.times.runs() < kMostRuns && now_() < end);
  return profile;
}

}  // namespace inferry
