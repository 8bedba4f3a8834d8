#include "engine/runtime/execute.h"

#include <chrono>
#include <unordered_map>
#include <utility>

#include "engine/backends/reference/evaluate.h"
#include "engine/base/status.h"
#include "engine/runtime/arena_pool.h"

namespace inferry {
namespace {

using Tensors = std::vector<Tensor>;

// The tensors that pass between a program's segments.
class LiveTensors {
 public:
  explicit LiveTensors(const Program& program) : program_(program) {}

  size_t bytes() const { return bytes_; }

  void Add(const Values& values, std::span<const Tensor> tensors) {
    for (size_t i = 0; i < values.size(); ++i) {
      bytes_ += tensors[i].byte_size();
      tensors_[values[i].id] = tensors[i];
    }
  }

  Tensors Get(const Values& values) const {
    Tensors tensors;
    tensors.reserve(values.size());
    for (const Value value : values) {
      const auto found = tensors_.find(value.id);
      tensors.push_back(found != tensors_.end()
                            ? found->second
                            : program_.constants.at(value.id));
    }
    return tensors;
  }

  void Drop(const Values& values) {
    for (const Value value : values) {
      bytes_ -= tensors_.at(value.id).byte_size();
      tensors_.erase(value.id);
    }
  }

 private:
  const Program& program_;
  std::unordered_map<int, Tensor> tensors_;
  size_t bytes_ = 0;
};

class Execution {
 public:
  Execution(const Context& context, PlanCache& plans, int width,
            std::vector<StepTiming>* timings)
      : context_(context),
        plans_(plans),
        width_(width),
        timings_(timings),
        arena_(context.arenas()) {}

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
      if (!segment.steps.empty()) {
        RETURN_IF_ERROR(RunPlanned(program, segment, live));
      }
      if (!segment.closing_step) break;
      const Node& node = segment.closing_step->node;
      const absl::StatusOr<Tensors> outputs =
          RunDataDependent(*segment.closing_step, live.Get(node.inputs));
      if (!outputs.ok()) return Annotate(outputs.status(), node.Label());
      for (size_t i = 0; i < outputs->size(); ++i) {
        LearnSizes(program.types[node.outputs[i].id], (*outputs)[i]);
      }
      live.Add(node.outputs, *outputs);
      live.Drop(segment.dead_afterwards);
    }
    return live.Get(program.outputs);
  }

 private:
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
    if (std::shared_ptr<const Plan> cached = plans_.Find(key)) return cached;
    ASSIGN_OR_RETURN(Plan built,
                     Plan::Create(program, segment, imports, symbols_,
                                  context_.options().max_run_bytes));
    auto plan = std::make_shared<const Plan>(std::move(built));
    plans_.Add(key, plan);
    return plan;
  }

  absl::Status RunPlanned(const Program& program, const Segment& segment,
                          LiveTensors& live) {
    const Tensors imports = live.Get(segment.imports);
    ASSIGN_OR_RETURN(const auto plan, PlanFor(program, segment, imports));
    RETURN_IF_ERROR(CheckRunBytes(live.bytes() + plan->run_bytes(),
                                  context_.options().max_run_bytes));
    ASSIGN_OR_RETURN(std::byte* const arena,
                     arena_.Reserve(plan->arena_bytes()));
    ASSIGN_OR_RETURN(
        const Tensors exports,
        plan->Run(imports, arena, context_.pool(), width_, timings_));
    live.Add(segment.exports, exports);
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> RunDataDependent(const Step& step,
                                           std::span<const Tensor> inputs) {
    if (const auto* read = step.node.as<op::ReadSizes>()) {
      for (size_t i = 0; i < read->symbols.size(); ++i) {
        Learn(read->symbols[i], inputs[0].values<int64_t>()[i]);
      }
      return Tensors{};
    }
    if (step.branches.empty()) {
      const auto start = std::chrono::steady_clock::now();
      ASSIGN_OR_RETURN(Tensors outputs,
                       reference::Evaluate(step.node.op, inputs));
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

  const Context& context_;
  PlanCache& plans_;
  const int width_;
  std::vector<StepTiming>* const timings_;
  ArenaLease arena_;
  SymbolValues symbols_;
};

}  // namespace

absl::StatusOr<Tensors> Execute(const Program& program,
                                std::span<const Tensor> inputs,
                                const Context& context, PlanCache& plans,
                                int width, std::vector<StepTiming>* timings) {
  Execution execution(context, plans, width, timings);
  for (size_t i = 0; i < inputs.size(); ++i) {
    execution.LearnSizes(program.types[program.inputs[i].id], inputs[i]);
  }
  return execution.Run(program, inputs);
}

}  // namespace inferry
