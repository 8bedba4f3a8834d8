#include "engine/runtime/program.h"

#include <algorithm>
#include <utility>

#include "engine/base/status.h"

namespace inferry {
namespace {

using Backends = std::span<const std::unique_ptr<Backend>>;

absl::StatusOr<Step> CompileNode(const Graph& graph, const Node& node,
                                 Backends backends) {
  Step step = {node, "reference"};
  if (auto* choice = std::get_if<op::If>(&step.node.op)) {
    step.backend = "control";
    for (auto* branch : {&choice->then_branch, &choice->else_branch}) {
      ASSIGN_OR_RETURN(step.branches.emplace_back(),
                       Compile(**branch, backends));
      branch->reset();
    }
  }
  if (IsAnyOf<op::ReadSizes>(node.op)) step.backend = "control";
  if (step.is_view()) step.backend = "view";
  if (step.is_view() || IsDataDependent(node.op)) return step;
  for (const std::unique_ptr<Backend>& backend : backends) {
    ASSIGN_OR_RETURN(std::optional<Kernel> kernel,
                     backend->Prepare(graph, node));
    if (!kernel) continue;
    step.backend = backend->name();
    step.kernel = *std::move(kernel);
    return step;
  }
  return Unsupported("no back end runs it");
}

// Builds a program step by step, working out what crosses between segments.
class Assembler {
 public:
  explicit Assembler(const Graph& graph)
      : graph_(graph), crossings_(graph.value_count()) {
    program_.segments.emplace_back();
    for (int id = 0; id < graph.value_count(); ++id) {
      program_.types.push_back(graph.type({id}));
    }
    for (const Port& port : graph.inputs()) {
      program_.inputs.push_back(port.value);
    }
  }

  void Add(Step step) {
    program_.weight_bytes += step.kernel.weight_bytes;
    for (const Program& branch : step.branches) {
      program_.weight_bytes += branch.weight_bytes;
    }
    if (IsDataDependent(step.node.op)) {
      for (const Value input : step.node.inputs) ReadOutsidePlan(input);
      program_.segments.back().closing_step = std::move(step);
      program_.segments.emplace_back();
      return;
    }
    for (int i = 0; i < std::ssize(step.node.inputs); ++i) {
      if (step.Reads(i)) ReadInPlan(step.node.inputs[i]);
    }
    for (const Value output : step.node.outputs) {
      crossings_[output.id].planned_in = current();
    }
    Segment& segment = program_.segments.back();
    for (const SymbolId symbol : SymbolsUsedBy(step.node.op)) {
      segment.symbols.push_back(symbol);
    }
    segment.steps.push_back(std::move(step));
  }

  Program Finish() && {
    for (const Port& port : graph_.outputs()) {
      ReadOutsidePlan(port.value);
      crossings_[port.value.id].last_read_in = -1;
      program_.outputs.push_back(port.value);
    }
    for (int id = 0; id < graph_.value_count(); ++id) {
      if (const int last = crossings_[id].last_read_in; last >= 0) {
        program_.segments[last].dead_afterwards.push_back({id});
      }
    }
    for (Segment& segment : program_.segments) {
      std::vector<SymbolId>& symbols = segment.symbols;
      std::sort(symbols.begin(), symbols.end());
      symbols.erase(std::unique(symbols.begin(), symbols.end()), symbols.end());
    }
    return std::move(program_);
  }

 private:
  // Segment numbers, or -1.
  struct Crossing {
    int planned_in = -1;
    int last_read_in = -1;
    bool exported = false;
  };

  int current() const { return static_cast<int>(program_.segments.size()) - 1; }

  void ReadInPlan(Value value) {
    const Crossing& crossing = crossings_[value.id];
    if (crossing.planned_in == current() ||
        crossing.last_read_in == current()) {
      return;
    }
    ReadOutsidePlan(value);
    if (graph_.constant(value) == nullptr) {
      program_.segments.back().imports.push_back(value);
    }
  }

  void ReadOutsidePlan(Value value) {
    if (const Tensor* constant = graph_.constant(value)) {
      if (program_.constants.emplace(value.id, *constant).second) {
        program_.weight_bytes += constant->byte_size();
      }
      return;
    }
    Crossing& crossing = crossings_[value.id];
    crossing.last_read_in = current();
    if (crossing.planned_in >= 0 && !std::exchange(crossing.exported, true)) {
      program_.segments[crossing.planned_in].exports.push_back(value);
    }
  }

  const Graph& graph_;
  Program program_;
  std::vector<Crossing> crossings_;
};

void Report(const Program& program, const std::string& prefix, int& segment,
            std::vector<StepReport>& reports) {
  const auto add = [&](const Step& step) {
    const Values& outputs = step.node.outputs;
    reports.push_back(
        {segment, prefix + step.node.name, Describe(step.node.op),
         outputs.empty() ? "" : ToString(program.types[outputs[0].id]),
         step.backend});
  };
  for (const Segment& part : program.segments) {
    for (const Step& step : part.steps) add(step);
    if (!part.closing_step) break;
    add(*part.closing_step);
    const std::vector<Program>& branches = part.closing_step->branches;
    for (size_t i = 0; i < branches.size(); ++i) {
      ++segment;
      Report(branches[i], prefix + (i == 0 ? "then: " : "else: "), segment,
             reports);
    }
    ++segment;
  }
}

}  // namespace

bool Step::Reads(int index) const {
  const std::vector<int>& absorbed = kernel.absorbed_inputs;
  return std::find(absorbed.begin(), absorbed.end(), index) == absorbed.end();
}

absl::StatusOr<Program> Compile(const Graph& graph, Backends backends) {
  Assembler assembler(graph);
  for (const Node& node : graph.nodes()) {
    absl::StatusOr<Step> step =
        CatchExceptions([&] { return CompileNode(graph, node, backends); });
    if (!step.ok()) return Annotate(step.status(), node.Label());
    assembler.Add(*std::move(step));
  }
  return std::move(assembler).Finish();
}

std::vector<StepReport> ReportSteps(const Program& program) {
  std::vector<StepReport> reports;
  int segment = 0;
  Report(program, "", segment, reports);
  return reports;
}

}  // namespace inferry
