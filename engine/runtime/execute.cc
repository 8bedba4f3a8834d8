#include "engine/runtime/execute.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <unordered_map>
#include <utility>

#include "engine/base/checkpoint.h"
#include "engine/base/memory_scope.h"
#include "engine/base/status.h"
#include "engine/runtime/arena_pool.h"
#include "engine/runtime/device/audit.h"
#include "engine/runtime/device/device_plan.h"
#include "engine/runtime/live_tensors.h"
#include "engine/runtime/probe_budget.h"
#include "engine/runtime/selection.h"
#include "engine/runtime/steady_loop.h"
#include "engine/tensor/convert.h"

namespace inferry {
namespace {

using Tensors = std::vector<Tensor>;

// About what a Tensor, its shape, its owner and its alignment take.
constexpr size_t kBytesAroundTensor = 256;

// Fails if the carried value `index` changed a size that may not vary.
absl::Status CheckCarried(const op::Loop& loop, size_t index,
                          const Tensor& before, const Tensor& after) {
  for (int axis = 0; axis < before.rank(); ++axis) {
    if (before.shape()[axis] != after.shape()[axis] &&
        std::ranges::count(loop.symbols, loop.results[index].dims[axis]) == 0) {
      return Invalid("an iteration turns ", TypeString(before), " into ",
                     TypeString(after));
    }
  }
  return absl::OkStatus();
}

Segment SegmentOf(const Program& program, const Step& step) {
  Segment segment = {.steps = {step}, .exports = step.node.outputs};
  for (int i = 0; i < std::ssize(step.operands); ++i) {
    const Value value = step.operands[i];
    if (step.Reads(i) && !program.constants.contains(value.id) &&
        std::ranges::count(segment.imports, value) == 0) {
      segment.imports.push_back(value);
    }
  }
  return segment;
}

size_t BytesOnDevice(const Segment& segment, const Plan& plan) {
  return segment.on_device() ? plan.run_bytes() : 0;
}

class Execution {
 public:
  Execution(const Context& context, PlanCache& plans,
            const ExecuteOptions& options)
      : context_(context),
        plans_(plans),
        team_(context.pool(),
              options.width > 0 ? options.width : context.pool().size()),
        timings_(options.timings),
        hook_(options.hook),
        budget_(options.budget),
        arena_(context.arenas(), plans.id()) {}

  void Apply(const PlacedFilter& filter) { filter_ = filter; }

  // Gives a value to each size of `type` that is a symbol without one.
  void LearnSizes(const Type& type, const Tensor& tensor) {
    for (int axis = 0; axis < type.rank(); ++axis) {
      Learn(type.dims[axis], tensor.shape()[axis]);
    }
  }

  absl::StatusOr<Tensors> Run(const Program& program,
                              std::span<const Tensor> inputs) {
    LiveTensors live(program);
    live.Add(program.inputs, inputs);
    for (const Segment& segment : program.segments) {
      RETURN_IF_ERROR(CheckGoingOn());
      if (!segment.steps.empty()) {
        RETURN_IF_ERROR(hook_ != nullptr && !segment.on_device()
                            ? RunStepByStep(program, segment, live)
                            : RunPlanned(program, segment, live));
      }
      if (segment.closing_step) {
        RETURN_IF_ERROR(RunClosing(program, *segment.closing_step, live));
      }
      live.Drop(segment.dead_afterwards);
    }
    return live.Get(program.outputs);
  }

 private:
  static absl::Status CheckGoingOn() {
    RETURN_IF_ERROR(MemoryScope::Refusal());
    return Checkpoint();
  }

  // What is on a device takes little of the host's memory.
  absl::Status Admit(size_t bytes, double work, size_t on_device = 0) const {
    absl::Status fits = CheckRunBytes(bytes, context_.options().max_run_bytes);
    if (fits.ok()) {
      fits = Annotate(CheckCouldFit(MemoryKind::kArenas, bytes - on_device),
                      "a run on inputs of these sizes");
    }
    // At real sizes, a probe that is too large shows that requests are too.
    if (budget_ == nullptr || (!fits.ok() && !budget_->sizes_are_made_up()))
      return fits;
    RETURN_IF_ERROR(budget_->Admit(work, bytes));
    return fits;
  }

  // Before `work`, which needs `bytes` beside what is held.
  absl::Status Spend(size_t bytes, double work, size_t on_device = 0) {
    RETURN_IF_ERROR(Admit(held_bytes_ + bytes, work, on_device));
    if (budget_ != nullptr) budget_->Spend(work);
    return absl::OkStatus();
  }

  absl::StatusOr<Plan> NewPlan(const Program& program, const Segment& segment,
                               const Tensors& imports) {
    if (budget_ != nullptr) budget_->Spend(kWorkToPlan * segment.steps.size());
    const auto admit = [&](const Plan& plan) {
      if (budget_ != nullptr && is_repeating_)
        budget_->Spend(kWorkPerByteInLoop * plan.run_bytes());
      return Admit(plan.run_bytes(), plan.work(), BytesOnDevice(segment, plan));
    };
    return Plan::Create(program, segment, imports, symbols_, admit);
  }

  void Learn(const Dim& size, int64_t value) {
    const std::optional<SymbolId> symbol = size.symbol();
    if (symbol && !symbols_.Find(*symbol)) symbols_.Set(*symbol, value);
  }

  absl::StatusOr<std::shared_ptr<const Plan>> PlanFor(const Program& program,
                                                      const Segment& segment,
                                                      const Tensors& imports) {
    PlanCache::Key key = {reinterpret_cast<intptr_t>(&segment)};
    for (const Tensor& tensor : imports) {
      key.insert(key.end(), tensor.shape().begin(), tensor.shape().end());
    }
    for (const SymbolId symbol : segment.symbols) {
      const std::optional<int64_t> value = symbols_.Find(symbol);
      if (!value) return absl::InternalError("a size was never worked out");
      key.push_back(*value);
    }
    if (std::shared_ptr<const Plan> cached = plans_.Find(key)) {
      if (!segment.on_device() || !cached->device()->IsOutdated(*cached))
        return cached;
      plans_.Remove(key);
    }
    ASSIGN_OR_RETURN(Plan built, NewPlan(program, segment, imports));
    auto plan = std::make_shared<const Plan>(std::move(built));
    plans_.Add(key, plan);
    return plan;
  }

  absl::Status RunPlanned(const Program& program, const Segment& segment,
                          LiveTensors& live) {
    if (!segment.on_device()) return RunPlannedOnce(program, segment, live);
    // A library's routine that fails is left out of the next plan.
    const gpu::RoutineCache& routines = segment.device->gpu.routines();
    for (;;) {
      const int64_t round = routines.round();
      absl::Status status = RunPlannedOnce(program, segment, live);
      if (status.ok() || routines.round() == round) return status;
    }
  }

  absl::Status RunPlannedOnce(const Program& program, const Segment& segment,
                              LiveTensors& live) {
    const Tensors imports = live.Get(segment.imports);
    ASSIGN_OR_RETURN(const auto plan, PlanFor(program, segment, imports));
    RETURN_IF_ERROR(Spend(live.bytes() + plan->run_bytes(), plan->work(),
                          BytesOnDevice(segment, *plan)));
    ASSIGN_OR_RETURN(const Tensors exports,
                     segment.on_device()
                         ? RunOnDevice(program, segment, *plan, imports)
                         : RunOnHost(*plan, imports));
    live.Add(segment.exports, exports);
    return absl::OkStatus();
  }

  // Plans each step as a segment of its own, so that every tensor is whole and
  // none is written over.
  absl::Status RunStepByStep(const Program& program, const Segment& segment,
                             LiveTensors& live) {
    LiveTensors inner(program);
    inner.Add(segment.imports, live.Get(segment.imports));
    std::unordered_map<int, const Step*> last_readers;
    for (const Step& step : segment.steps) {
      for (const Value value : step.operands) last_readers[value.id] = &step;
    }
    for (const Value value : segment.exports) last_readers[value.id] = nullptr;
    for (const Step& step : segment.steps) {
      const Segment single = SegmentOf(program, step);
      const Tensors imports = inner.Get(single.imports);
      ASSIGN_OR_RETURN(const Plan plan, NewPlan(program, single, imports));
      ASSIGN_OR_RETURN(const Tensors outputs, RunOnHost(plan, imports));
      RETURN_IF_ERROR((*hook_)(program, step, outputs));
      inner.Add(single.exports, outputs);
      for (const Value value : single.imports) {
        if (last_readers[value.id] == &step) inner.Drop({value});
      }
    }
    live.Add(segment.exports, inner.Get(segment.exports));
    return absl::OkStatus();
  }

  absl::StatusOr<std::byte*> ArenaFor(const Plan& plan) {
    return arena_.Reserve(plan.arena_bytes(),
                          plan.run_bytes() - plan.arena_bytes());
  }

  absl::StatusOr<Tensors> RunOnHost(const Plan& plan, const Tensors& imports) {
    ASSIGN_OR_RETURN(std::byte* const arena, ArenaFor(plan));
    return plan.Run(imports, arena, team_, timings_);
  }

  absl::StatusOr<Tensors> RunOnDevice(const Program& program,
                                      const Segment& segment, const Plan& plan,
                                      const Tensors& imports) {
    if (hook_ != nullptr) {
      const DevicePlan::Watcher watcher = {
          true, [&](const Plan::BoundStep& bound, auto, const Tensor& output) {
            return (*hook_)(program, *bound.step, {&output, 1});
          }};
      return plan.device()->Run(plan, imports, context_.pool(),
                                {.watcher = &watcher});
    }
    if (segment.device->awaits_audit) {
      absl::StatusOr<Tensors> exports =
          RunAudited(segment, plan, imports, symbols_, context_);
      if (timings_ == nullptr || !exports.ok()) return exports;
    }
    const DevicePlan::Watcher timer = {
        .on_step = [this](const Plan::BoundStep& bound, auto start,
                          const Tensor&) {
          timings_->push_back(bound.TimeSince(start));
          return absl::OkStatus();
        }};
    return plan.device()->Run(
        plan, imports, context_.pool(),
        {.watcher = timings_ != nullptr ? &timer : nullptr,
         .filter = filter_.segment == &segment ? std::optional(filter_.filter)
                                               : std::nullopt});
  }

  absl::Status RunClosing(const Program& program, const Step& step,
                          LiveTensors& live) {
    const Node& node = step.node;
    const Tensors inputs = live.Get(node.inputs);
    // A branch or a body counts its own inputs.
    const size_t held =
        step.branches.empty() ? live.bytes() : live.BytesBesides(node.inputs);
    held_bytes_ += held;
    if (budget_ != nullptr && !IsAnyOf<op::If>(node.op))
      budget_->NoteSizesFromData();
    const absl::StatusOr<Tensors> outputs = RunDataDependent(step, inputs);
    held_bytes_ -= held;
    if (!outputs.ok()) return Annotate(outputs.status(), node.Label());
    for (size_t i = 0; i < outputs->size(); ++i) {
      LearnSizes(program.types[node.outputs[i].id], (*outputs)[i]);
    }
    live.Add(node.outputs, *outputs);
    if (hook_ == nullptr || outputs->empty()) return absl::OkStatus();
    return (*hook_)(program, step, *outputs);
  }

  absl::StatusOr<Tensors> RunDataDependent(const Step& step,
                                           std::span<const Tensor> inputs) {
    if (const auto* read = step.node.as<op::ReadSizes>()) {
      for (size_t i = 0; i < read->symbols.size(); ++i) {
        Learn(read->symbols[i], inputs[0].values<int64_t>()[i]);
      }
      return Tensors{};
    }
    if (!IsAnyOf<op::If>(step.node.op)) {
      RETURN_IF_ERROR(Spend(SelectionBytes(step.node.op, inputs),
                            SelectionWork(step.node.op, inputs)));
      const auto start = std::chrono::steady_clock::now();
      // A loop is timed, and observed, as one step.
      const StepHook* const hook = std::exchange(hook_, nullptr);
      std::vector<StepTiming>* const timings = std::exchange(timings_, nullptr);
      ASSIGN_OR_RETURN(Tensors outputs, step.branches.empty()
                                            ? RunSelection(step, inputs, team_)
                                            : RunLoop(step, inputs));
      timings_ = timings;
      hook_ = hook;
      if (timings_ != nullptr) {
        const auto duration = std::chrono::steady_clock::now() - start;
        timings_->push_back(
            {step.Report(TypeString(outputs[0])), 0, start, duration});
      }
      return outputs;
    }
    const Program& branch =
        step.branches[inputs[0].values<uint8_t>()[0] != 0 ? 0 : 1];
    const size_t count = branch.inputs.size();
    return Run(branch, &branch == step.branches.data()
                           ? inputs.subspan(1, count)
                           : inputs.last(count));
  }

  absl::StatusOr<Tensors> RunLoop(const Step& step,
                                  std::span<const Tensor> inputs) {
    const op::Loop& loop = *step.node.as<op::Loop>();
    const Program& body = step.branches[0];
    const size_t carried = loop.carried.size();
    const int64_t most = inputs[0].values<int64_t>()[0];
    bool going = inputs[1].values<uint8_t>()[0] != 0;
    Tensors arguments(inputs.begin() + 1, inputs.end());
    std::vector<Tensors> collected(loop.results.size() - carried);
    // The body's own symbols take new values in each iteration.
    const SymbolValues outside = symbols_;
    const size_t held_outside = held_bytes_;
    const int64_t limit = context_.options().max_loop_iterations;
    // A probe counts its work turn by turn.
    if (going && most > 0 && most <= limit - iterations_ &&
        budget_ == nullptr && MayBeSteady(step, arguments)) {
      ASSIGN_OR_RETURN(std::optional<Tensors> results,
                       RunSteadily(step, arguments, most));
      symbols_ = outside;
      if (results) return *std::move(results);
    }
    for (int64_t i = 0; i < most && going; ++i) {
      RETURN_IF_ERROR(CheckGoingOn());
      if (++iterations_ > limit) {
        return absl::ResourceExhaustedError(
            absl::StrCat("these inputs need more than ", limit,
                         " iterations, the limit for one run"));
      }
      ASSIGN_OR_RETURN(arguments[0], MakeTensor<int64_t>(DType::kI64, {}, {i}));
      for (const int index : loop.carried)
        LearnSizes(body.types[body.inputs[index].id], arguments[index]);
      const bool was_repeating =
          std::exchange(is_repeating_, is_repeating_ || i > 0);
      ASSIGN_OR_RETURN(const Tensors outputs, Run(body, arguments));
      is_repeating_ = was_repeating;
      symbols_ = outside;
      going = outputs[0].values<uint8_t>()[0] != 0;
      for (size_t k = 0; k < carried; ++k) {
        Tensor& argument = arguments[loop.carried[k]];
        RETURN_IF_ERROR(CheckCarried(loop, k, argument, outputs[1 + k]));
        argument = outputs[1 + k];
      }
      for (size_t k = 0; k < collected.size(); ++k) {
        const Tensor& row = outputs[1 + carried + k];
        Shape shape = row.shape();
        shape.insert(shape.begin(), 1);
        collected[k].push_back(row.Reshaped(std::move(shape)));
        // Once as it is and once stacked.
        held_bytes_ += 2 * row.byte_size() + kBytesAroundTensor;
      }
      RETURN_IF_ERROR(Spend(0, kWorkToIterate));
    }
    held_bytes_ = held_outside;
    Tensors results;
    for (const int index : loop.carried) results.push_back(arguments[index]);
    for (const Tensors& rows : collected) {
      ASSIGN_OR_RETURN(
          results.emplace_back(),
          rows.empty() ? NoRows(loop.results[results.size()]) : JoinRows(rows));
    }
    return results;
  }

  // Gives nothing, and runs no turn, unless the loop proves to be steady.
  absl::StatusOr<std::optional<Tensors>> RunSteadily(const Step& step,
                                                     const Tensors& arguments,
                                                     int64_t turns) {
    const Program& body = step.branches[0];
    const Segment& segment = body.segments[0];
    SteadyLoop steady = {*step.node.as<op::Loop>()};
    ASSIGN_OR_RETURN(steady.arguments, WithOwnState(steady.loop, arguments));
    for (const int index : steady.loop.carried)
      LearnSizes(body.types[body.inputs[index].id], arguments[index]);
    LiveTensors live(body);
    live.Add(body.inputs, steady.arguments);
    const Tensors imports = live.Get(segment.imports);
    ASSIGN_OR_RETURN(const auto plan, PlanFor(body, segment, imports));
    const size_t bytes = live.bytes() + plan->run_bytes();
    RETURN_IF_ERROR(Spend(bytes, 0));
    ASSIGN_OR_RETURN(std::byte* const arena, ArenaFor(*plan));
    ASSIGN_OR_RETURN(const Tensors results, plan->AllocateResults());
    live.Add(segment.exports, plan->Exports(imports, results));
    steady.outputs = live.Get(body.outputs);
    if (!steady.IsSteady()) return std::nullopt;
    RETURN_IF_ERROR(Spend(bytes + steady.CollectedBytes(turns), 0));
    iterations_ += turns;
    return steady.Run(turns, [&] {
      RETURN_IF_ERROR(CheckGoingOn());
      return plan->RunInto(imports, results, arena, team_, nullptr);
    });
  }

  // A size that only an iteration could tell is 0.
  absl::StatusOr<Tensor> NoRows(const Type& type) {
    Shape shape = {0};
    for (int axis = 1; axis < type.rank(); ++axis) {
      const Dim size = symbols_.Evaluate(type.dims[axis]);
      shape.push_back(size.is_constant() ? size.value() : 0);
    }
    return Tensor::Zeros(type.dtype, shape);
  }

  const Context& context_;
  PlanCache& plans_;
  Team team_;
  std::vector<StepTiming>* timings_;
  const StepHook* hook_;
  ProbeBudget* const budget_;
  PlacedFilter filter_;
  ArenaLease arena_;
  SymbolValues symbols_;
  int64_t iterations_ = 0;
  bool is_repeating_ = false;  // In a loop, past its first iteration.
  // What running loops have collected, and what the programs around them hold.
  size_t held_bytes_ = 0;
};

}  // namespace

absl::StatusOr<Tensors> Execute(const Program& program,
                                std::span<const Tensor> inputs,
                                const Context& context, PlanCache& plans,
                                const ExecuteOptions& options) {
  Tensors outputs;
  RETURN_IF_ERROR(MemoryScope::Run([&] {
    Execution execution(context, plans, options);
    if (options.filter != nullptr)
      execution.Apply(PlaceFilter(program, *options.filter));
    for (size_t i = 0; i < inputs.size(); ++i) {
      execution.LearnSizes(program.types[program.inputs[i].id], inputs[i]);
    }
    ASSIGN_OR_RETURN(outputs, execution.Run(program, inputs));
    return absl::OkStatus();
  }));
  return outputs;
}

}  // namespace inferry
