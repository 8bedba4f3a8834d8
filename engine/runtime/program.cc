#include "engine/runtime/program.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "engine/base/checkpoint.h"
#include "engine/base/status.h"
#include "engine/runtime/partition.h"

namespace inferry {
namespace {

using Backends = std::span<const std::unique_ptr<Backend>>;

absl::StatusOr<Program> CompileGraph(const Graph& graph, Backends backends,
                                     const Backend* device,
                                     bool is_whole_model);

// On the host, except for the branches of an If.
absl::StatusOr<Step> CompileNode(const FusionSite& site, Backends backends,
                                 const Backend* device) {
  const Node& node = site.last;
  Step step = {node, "reference", {}, node.inputs};
  for (std::shared_ptr<const Graph>* branch : SubgraphsOf(step.node.op)) {
    ASSIGN_OR_RETURN(
        step.branches.emplace_back(),
        CompileGraph(**branch, backends,
                     IsAnyOf<op::If>(node.op) ? device : nullptr, false));
    branch->reset();
  }
  if (step.is_view() || IsAnyOf<op::ReadSizes, op::If, op::Loop>(node.op)) {
    step.backend = step.is_view() ? "view" : "control";
    return step;
  }
  for (const std::unique_ptr<Backend>& backend : backends) {
    ASSIGN_OR_RETURN(std::optional<Kernel> kernel, backend->Prepare(site));
    if (!kernel) continue;
    step.backend = backend->name();
    step.kernel = *std::move(kernel);
    return step;
  }
  return Unsupported("no back end runs it");
}

Step FusedStep(Fusion fusion, const char* backend) {
  Step step = {*fusion.nodes.back(), backend, {}, {}, std::move(fusion.kernel)};
  Values inner;
  for (const Node* node : fusion.nodes) {
    if (node != fusion.nodes.back()) step.earlier.push_back(*node);
    for (const Value input : node->inputs) {
      if (std::ranges::find(inner, input) != inner.end()) {
        step.kernel.absorbed_inputs.push_back(std::ssize(step.operands));
      }
      step.operands.push_back(input);
    }
    inner.insert(inner.end(), node->outputs.begin(), node->outputs.end());
  }
  return step;
}

// The step that ends at `site`, if `backend` fuses one. Adds its nodes to
// `taken`.
absl::StatusOr<std::optional<Step>> FuseAt(
    const FusionSite& site, const Backend& backend,
    std::unordered_set<const Node*>& taken) {
  ASSIGN_OR_RETURN(std::optional<Fusion> fusion, backend.Fuse(site));
  if (!fusion) return std::nullopt;
  taken.insert(fusion->nodes.begin(), fusion->nodes.end());
  return FusedStep(*std::move(fusion), backend.name());
}

absl::StatusOr<Step> CompileSite(const FusionSite& site, Backends backends,
                                 const Backend* device, bool is_worth_device,
                                 std::unordered_set<const Node*>& taken) {
  if (device != nullptr && is_worth_device) {
    ASSIGN_OR_RETURN(std::optional<Step> step, FuseAt(site, *device, taken));
    if (step) step->on_device = true;
    if (step) return *std::move(step);
    // A fusion on the host would take nodes that the device can run.
    return CompileNode(site, backends, device);
  }
  for (const std::unique_ptr<Backend>& backend : backends) {
    ASSIGN_OR_RETURN(std::optional<Step> step, FuseAt(site, *backend, taken));
    if (step) return *std::move(step);
  }
  return CompileNode(site, backends, device);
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
    if (const Segment& open = program_.segments.back();
        !open.steps.empty() && open.on_device() != step.on_device) {
      program_.segments.emplace_back();
    }
    for (int i = 0; i < std::ssize(step.operands); ++i) {
      if (!step.Reads(i)) continue;
      const Value operand = step.operands[i];
      if (const Tensor* constant = graph_.constant(operand);
          constant != nullptr && step.on_device) {
        program_.segments.back().device_constants.emplace(operand.id,
                                                          *constant);
      } else {
        ReadInPlan(operand);
      }
    }
    for (const Value output : step.node.outputs) {
      crossings_[output.id].planned_in = current();
    }
    Segment& segment = program_.segments.back();
    const auto add_symbols = [&](const Node& node) {
      const std::vector<SymbolId> used = SymbolsUsedBy(node.op);
      segment.symbols.insert(segment.symbols.end(), used.begin(), used.end());
    };
    std::ranges::for_each(step.earlier, add_symbols);
    add_symbols(step.node);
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

absl::StatusOr<Program> CompileGraph(const Graph& graph, Backends backends,
                                     const Backend* device,
                                     bool is_whole_model) {
  const std::vector<int> use_counts = graph.UseCounts();
  const std::vector<bool> worth = WorthADevice(graph, is_whole_model);
  std::unordered_set<const Node*> taken;
  std::vector<Step> steps;
  for (size_t i = graph.nodes().size(); i-- > 0;) {
    const Node& node = graph.nodes()[i];
    if (taken.contains(&node)) continue;
    RETURN_IF_ERROR(Checkpoint());
    absl::StatusOr<Step> step = CatchExceptions([&] {
      return CompileSite({graph, use_counts, node}, backends, device, worth[i],
                         taken);
    });
    if (!step.ok()) return Annotate(step.status(), node.Label());
    steps.push_back(*std::move(step));
  }
  std::ranges::reverse(steps);
  if (device != nullptr) GroupBySide(graph, steps);
  Assembler assembler(graph);
  for (Step& step : steps) assembler.Add(std::move(step));
  return std::move(assembler).Finish();
}

void Report(const Program& program, const std::string& prefix, int& segment,
            std::vector<StepReport>& reports) {
  const auto add = [&](const Step& step) {
    const Values& outputs = step.node.outputs;
    StepReport& report = reports.emplace_back(step.Report(
        outputs.empty() ? "" : ToString(program.types[outputs[0].id])));
    report.segment = segment;
    report.node.insert(0, prefix);
  };
  for (const Segment& part : program.segments) {
    for (const Step& step : part.steps) add(step);
    if (!part.closing_step) continue;
    add(*part.closing_step);
    const std::vector<Program>& branches = part.closing_step->branches;
    for (size_t i = 0; i < branches.size(); ++i) {
      ++segment;
      const char* branch = i == 0 ? "then: " : "else: ";
      Report(branches[i], prefix + (branches.size() == 1 ? "body: " : branch),
             segment, reports);
    }
    ++segment;
  }
}

}  // namespace

bool Step::Reads(int index) const {
  const std::vector<int>& absorbed = kernel.absorbed_inputs;
  return std::find(absorbed.begin(), absorbed.end(), index) == absorbed.end();
}

StepReport Step::Report(std::string output) const {
  std::string operation;
  for (const Node& part : earlier) {
    if (!IsAnyOf<op::Reshape>(part.op)) operation += Describe(part.op) + ", ";
  }
  return {
      0,       node.name,    operation + Describe(node.op), std::move(output),
      backend, kernel.method};
}

absl::StatusOr<Program> Compile(const Graph& graph, Backends backends,
                                const Backend* device) {
  return CompileGraph(graph, backends, device, true);
}

std::vector<StepReport> ReportSteps(const Program& program) {
  std::vector<StepReport> reports;
  int segment = 0;
  Report(program, "", segment, reports);
  return reports;
}

}  // namespace inferry
