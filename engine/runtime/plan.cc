#include "engine/runtime/plan.h"

#include <algorithm>
#include <chrono>
#include <unordered_map>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "engine/base/checkpoint.h"
#include "engine/base/memory_scope.h"
#include "engine/base/status.h"
#include "engine/graph/infer_types.h"
#include "engine/graph/open_size.h"
#include "engine/memory/arena_layout.h"
#include "engine/memory/pages.h"
#include "engine/runtime/aliases.h"
#include "engine/runtime/device/device_plan.h"
#include "engine/runtime/probe_budget.h"

namespace inferry {
namespace {

// About what a launch's closure holds where it reports nothing.
constexpr size_t kClosureBytes = 256;

absl::StatusOr<Tensor> AllocateResult(const TensorType& type) {
  const size_t bytes = ElementCount(type.shape) * SizeOf(type.dtype);
  if (bytes < kOwnPagesBytes)
    return Tensor::Uninitialized(type.dtype, type.shape);
  ASSIGN_OR_RETURN(Reservation reservation, ReserveTensor(bytes));
  ASSIGN_OR_RETURN(auto pages, MapPages(bytes));
  return Tensor(type.dtype, type.shape,
                Holding(std::move(reservation), std::move(pages)));
}

double FlopsOf(const SizedNode& node) {
  if (const auto* attention = std::get_if<op::Attention>(&node.op)) {
    // As if the sequences were of one length.
    const int64_t sequences =
        node.inputs[op::Attention::kKeyOffsets].shape[0] - 1;
    const int64_t length = node.inputs[op::Attention::kKeys].shape[0] /
                           std::max<int64_t>(sequences, 1);
    return 4.0 * std::min(length, 2 * attention->reach + 1) *
           ElementCount(node.outputs[0].shape);
  }
  if (!IsAnyOf<op::Conv, op::IntegerConv, op::MatMul>(node.op)) return 0;
  const int filters =
      IsAnyOf<op::IntegerConv>(node.op) ? op::IntegerConv::kFilters : 1;
  const Shape& right = node.inputs[filters].shape;
  const int64_t depth = IsAnyOf<op::MatMul>(node.op)
                            ? node.inputs[0].shape.back()
                            : Product(right, 1, right.size());
  return 2.0 * depth * ElementCount(node.outputs[0].shape);
}

}  // namespace

class Plan::Planner {
 public:
  Planner(const Program& program, const Segment& segment)
      : program_(program), segment_(segment) {
    plan_.program_ = &program;
  }

  absl::StatusOr<Plan> Build(std::span<const Tensor> imports,
                             SymbolValues& symbols, Admission admit) && {
    for (size_t i = 0; i < imports.size(); ++i) {
      const Value value = segment_.imports[i];
      slots_[value.id] = {{program_.types[value.id].dtype, imports[i].shape()},
                          {Place::kImport, i}};
    }
    for (int i = 0; i < std::ssize(segment_.steps); ++i) {
      RETURN_IF_ERROR(InferShapes(i, symbols));
    }
    aliases_.emplace(segment_, sized_);
    FindLastSteps();
    PlaceExports();
    PlaceInArena();
    plan_.run_bytes_ += LargestReferenceScratch();
    plan_.work_ = CountWork();
    RETURN_IF_ERROR(admit(plan_));
    for (int i = 0; i < std::ssize(segment_.steps); ++i) {
      RETURN_IF_ERROR(Checkpoint());
      if (const absl::Status status = Bind(i); !status.ok()) {
        return Annotate(status, segment_.steps[i].node.Label());
      }
    }
    if (segment_.on_device()) {
      ASSIGN_OR_RETURN(plan_.device_,
                       DevicePlan::Create(plan_, *segment_.device, imports));
      plan_.run_bytes_ = plan_.device_->run_bytes();
    }
    return std::move(plan_);
  }

 private:
  struct Slot {
    TensorType type;
    // These hold for a value that lies in no other. Until the arena is laid
    // out, a place in it is the index of a lifetime.
    Place place;
    int last_step = 0;
  };

  // A value that has no slot yet is a constant.
  Slot& SlotOf(Value value) {
    const auto [entry, added] = slots_.try_emplace(value.id);
    if (added) {
      const Type& type = program_.types[value.id];
      entry->second = {{type.dtype, ConstantShape(type.dims).value_or(Shape{})},
                       {Place::kConstant, static_cast<size_t>(value.id)}};
    }
    return entry->second;
  }
  Slot& OwnerOf(Value value) { return SlotOf(aliases_->Resolve(value).whole); }

  Place PlaceOf(Value value) {
    const Alias alias = aliases_->Resolve(value);
    Place place = SlotOf(alias.whole).place;
    place.offset += alias.offset;
    place.pitch = alias.pitch;
    return place;
  }

  // Gives the node's outputs their slots, and returns it with constant sizes.
  absl::StatusOr<SizedNode> InferShapes(const Node& node,
                                        SymbolValues& symbols) {
    SizedNode sized = {node.op};
    ForEachSize(sized.op, [&](Dim& size) { size = symbols.Evaluate(size); });
    std::vector<Type> operands;
    for (const Value input : node.inputs) {
      const TensorType& type = sized.inputs.emplace_back(SlotOf(input).type);
      operands.push_back({type.dtype, ToDims(type.shape)});
    }
    ASSIGN_OR_RETURN(const std::vector<Type> results,
                     InferTypes(sized.op, operands));
    for (size_t i = 0; i < results.size(); ++i) {
      const std::optional<Shape> shape = ConstantShape(results[i].dims);
      if (!shape) return absl::InternalError("an output's size is still open");
      RETURN_IF_ERROR(
          CheckOpenSizes(program_.types[node.outputs[i].id].dims, *shape));
      sized.outputs.push_back({results[i].dtype, *shape});
      slots_[node.outputs[i].id] = {sized.outputs.back()};
    }
    return sized;
  }

  absl::Status InferShapes(int index, SymbolValues& symbols) {
    const Step& step = segment_.steps[index];
    std::vector<SizedNode>& nodes = sized_.emplace_back();
    for (size_t i = 0; i <= step.earlier.size(); ++i) {
      const Node& node = i < step.earlier.size() ? step.earlier[i] : step.node;
      absl::StatusOr<SizedNode> sized = InferShapes(node, symbols);
      if (!sized.ok()) return Annotate(sized.status(), node.Label());
      nodes.push_back(*std::move(sized));
    }
    return absl::OkStatus();
  }

  void FindLastSteps() {
    for (int i = 0; i < std::ssize(segment_.steps); ++i) {
      const Step& step = segment_.steps[i];
      for (const Value value : step.operands) OwnerOf(value).last_step = i;
      for (const Value value : step.node.outputs) OwnerOf(value).last_step = i;
    }
  }

  void PlaceExports() {
    for (const Value value : segment_.exports) {
      Slot& owner = OwnerOf(value);
      if (owner.place.kind == Place::kNowhere) {
        owner.place = {Place::kResult, plan_.results_.size()};
        plan_.results_.push_back(owner.type);
        plan_.run_bytes_ += BytesOf(owner.type);
      }
      plan_.exports_.push_back({owner.place, SlotOf(value).type.shape});
    }
  }

  // The place of the operand that step `index` may write its output over.
  std::optional<Place> ReusablePlace(int index) {
    const Step& step = segment_.steps[index];
    const std::optional<int> operand = step.kernel.overwritable_input;
    if (!operand || step.node.outputs.size() != 1) return std::nullopt;
    const Values& inputs = step.operands;
    const TensorType& from = SlotOf(inputs[*operand]).type;
    const TensorType& to = SlotOf(step.node.outputs[0]).type;
    const Slot& owner = OwnerOf(inputs[*operand]);
    const auto shares = [&](Value input) { return &OwnerOf(input) == &owner; };
    if (owner.place.kind != Place::kArena || owner.last_step != index ||
        from.dtype != to.dtype || from.shape != to.shape ||
        BytesOf(from) != BytesOf(owner.type) ||
        BytesOf(to) != BytesOf(OwnerOf(step.node.outputs[0]).type) ||
        std::count_if(inputs.begin(), inputs.end(), shares) != 1) {
      return std::nullopt;
    }
    return owner.place;
  }

  void PlaceInArena() {
    std::vector<Lifetime> lifetimes;
    for (int i = 0; i < std::ssize(segment_.steps); ++i) {
      for (const Value output : segment_.steps[i].node.outputs) {
        Slot& slot = OwnerOf(output);
        if (slot.place.kind != Place::kNowhere) continue;
        slot.place =
            ReusablePlace(i).value_or(Place{Place::kArena, lifetimes.size()});
        if (slot.place.index == lifetimes.size()) {
          lifetimes.push_back({BytesOf(slot.type), i, i});
        }
        lifetimes[slot.place.index].last_step = slot.last_step;
      }
    }
    const ArenaLayout layout = LayOutArena(lifetimes);
    for (auto& [id, slot] : slots_) {
      Place& place = slot.place;
      if (place.kind == Place::kArena)
        place.offset = layout.offsets[place.index];
    }
    plan_.arena_bytes_ = layout.bytes;
    plan_.run_bytes_ += layout.bytes;
  }

  // The reference back end works on 64-bit copies of a step's tensors, and
  // lists the taps of a window, twice.
  size_t LargestReferenceScratch() const {
    int64_t most = 0;
    for (size_t i = 0; i < sized_.size(); ++i) {
      if (absl::string_view(segment_.steps[i].backend) != "reference") continue;
      const SizedNode& node = sized_[i].back();
      int64_t elements = 0;
      for (const auto* types : {&node.inputs, &node.outputs}) {
        for (const TensorType& type : *types)
          elements += ElementCount(type.shape);
      }
      if (const auto* pool = std::get_if<op::Pool>(&node.op))
        elements += 4 * ElementCount(pool->window.size);
      most = std::max(most, elements);
    }
    return most * sizeof(double);
  }

  double CountWork() const {
    double total = 0;
    for (size_t i = 0; i < sized_.size(); ++i) {
      double work = 0;
      for (const SizedNode& node : sized_[i]) {
        std::vector<Shape> inputs;
        inputs.reserve(node.inputs.size());
        for (const TensorType& type : node.inputs) inputs.push_back(type.shape);
        work += FlopsOf(node) +
                WorkBesideProducts(node.op, inputs, node.outputs[0].shape);
      }
      if (absl::string_view(segment_.steps[i].backend) == "reference")
        work *= kReferenceSlowdown;
      total += kWorkToLaunch + work;
    }
    return total;
  }

  absl::Status Bind(int index) {
    const Step& step = segment_.steps[index];
    const Node& node = step.node;
    if (aliases_->IsIdle(index) || BytesOf(SlotOf(node.outputs[0]).type) == 0) {
      return absl::OkStatus();
    }
    BoundStep bound = {.step = &step, .output = SlotOf(node.outputs[0]).type};
    for (int i = 0; i < std::ssize(step.operands); ++i) {
      const bool is_read = step.Reads(i) && !aliases_->IsInPlace(index, i);
      bound.places.push_back(is_read ? PlaceOf(step.operands[i]) : Place{});
    }
    for (const Value output : node.outputs) {
      bound.places.push_back(PlaceOf(output));
    }
    std::vector<BindArgs> parts;
    for (const SizedNode& part : sized_[index]) {
      parts.push_back({part.op, part.inputs, part.outputs});
      bound.flops += FlopsOf(part);
    }
    BindArgs args = parts.back();
    args.parts = parts;
    ASSIGN_OR_RETURN(bound.launch, step.kernel.bind(args));
    plan_.bytes_ += sizeof(bound) + bound.places.size() * sizeof(Place) +
                    kClosureBytes + bound.launch.bytes;
    plan_.steps_.push_back(std::move(bound));
    return absl::OkStatus();
  }

  const Program& program_;
  const Segment& segment_;
  Plan plan_;
  std::unordered_map<int, Slot> slots_;
  std::vector<std::vector<SizedNode>> sized_;  // By step.
  std::optional<Aliases> aliases_;
};

absl::StatusOr<Plan> Plan::Create(const Program& program,
                                  const Segment& segment,
                                  std::span<const Tensor> imports,
                                  SymbolValues& symbols, Admission admit) {
  return Planner(program, segment).Build(imports, symbols, admit);
}

StepTiming Plan::BoundStep::TimeSince(
    std::chrono::steady_clock::time_point start) const {
  const auto duration = std::chrono::steady_clock::now() - start;
  return {
      step->Report(absl::StrCat(NameOf(output.dtype), ToString(output.shape))),
      flops, start, duration};
}

absl::StatusOr<std::vector<Tensor>> Plan::AllocateResults() const {
  std::vector<Tensor> results;
  for (const TensorType& type : results_) {
    ASSIGN_OR_RETURN(results.emplace_back(), AllocateResult(type));
  }
  return results;
}

const Tensor& Plan::TensorAt(const Place& place,
                             std::span<const Tensor> imports,
                             std::span<const Tensor> results) const {
  if (place.kind == Place::kImport) return imports[place.index];
  if (place.kind == Place::kResult) return results[place.index];
  return program_->constants.at(static_cast<int>(place.index));
}

std::vector<Tensor> Plan::Exports(std::span<const Tensor> imports,
                                  std::span<const Tensor> results) const {
  std::vector<Tensor> exports;
  exports.reserve(exports_.size());
  for (const Export& one : exports_) {
    exports.push_back(
        TensorAt(one.place, imports, results).Reshaped(one.shape));
  }
  return exports;
}

absl::StatusOr<std::vector<Tensor>> Plan::Run(
    std::span<const Tensor> imports, std::byte* arena, Team& team,
    std::vector<StepTiming>* timings) const {
  ASSIGN_OR_RETURN(const std::vector<Tensor> results, AllocateResults());
  RETURN_IF_ERROR(RunInto(imports, results, arena, team, timings));
  return Exports(imports, results);
}

absl::Status Plan::RunInto(std::span<const Tensor> imports,
                           std::span<const Tensor> results, std::byte* arena,
                           Team& team, std::vector<StepTiming>* timings) const {
  const auto memory_at = [&](const Place& place) -> std::byte* {
    if (place.kind == Place::kNowhere) return nullptr;
    if (place.kind == Place::kArena) return arena + place.offset;
    // A buffer has no const form, and kernels only read their inputs.
    return const_cast<std::byte*>(TensorAt(place, imports, results).bytes()) +
           place.offset;
  };

  absl::InlinedVector<Buffer, 32> buffers;
  for (const BoundStep& bound : steps_) {
    using Clock = std::chrono::steady_clock;
    RETURN_IF_ERROR(Checkpoint());
    if (buffers.size() < bound.places.size())
      buffers.resize(bound.places.size());
    const std::span<Buffer> all(buffers.data(), bound.places.size());
    // Field by field: copying a new Buffer stalls on its own stores.
    for (size_t i = 0; i < all.size(); ++i) {
      all[i].handle = memory_at(bound.places[i]);
      all[i].pitch = bound.places[i].pitch;
    }
    const size_t inputs = bound.step->operands.size();
    const auto start = timings != nullptr ? Clock::now() : Clock::time_point();
    const absl::Status status =
        bound.launch.run({all.first(inputs), all.subspan(inputs), team});
    if (!status.ok()) return Annotate(status, bound.step->node.Label());
    if (timings != nullptr) timings->push_back(bound.TimeSince(start));
  }
  return absl::OkStatus();
}

absl::Status CheckRunBytes(size_t bytes, size_t limit) {
  if (bytes <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("inputs of these sizes need ", bytes >> 20,
                   " MiB of working memory, past the limit of ", limit >> 20,
                   " MiB for one run; send smaller ones"));
}

}  // namespace inferry
