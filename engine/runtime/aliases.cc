#include "engine/runtime/aliases.h"

#include <algorithm>

namespace inferry {
namespace {

// A part in place makes all of a Concat's output live from when the part is
// made, which a much smaller part is not worth.
constexpr size_t kMaxGrowth = 8;

}  // namespace

Aliases::Aliases(const Segment& segment,
                 std::span<const std::vector<SizedNode>> nodes) {
  for (const Step& step : segment.steps) {
    for (int i = 0; i < std::ssize(step.operands); ++i) {
      if (step.Reads(i) && !step.kernel.reads_pitched) {
        ++FactsOf(step.operands[i]).dense_reads;
      }
    }
    for (const Value output : step.node.outputs) FactsOf(output).maker = &step;
    if (step.is_view()) {
      const Value source = FactsOf(step.operands[0]).unreshaped;
      FactsOf(step.node.outputs[0]).unreshaped = source;
      parents_[step.node.outputs[0].id] = {source};
    }
  }
  for (const Value value : segment.exports) {
    FactsOf(FactsOf(value).unreshaped).is_exported = true;
  }
  for (int i = 0; i < std::ssize(segment.steps); ++i) {
    const Step& step = segment.steps[i];
    const SizedNode& last = nodes[i].back();
    bool is_idle = step.is_view();
    if (step.kernel.may_alias && BytesOf(last.outputs[0]) > 0) {
      if (IsAnyOf<op::Concat>(last.op)) is_idle = PlaceParts(i, step, last);
      if (IsAnyOf<op::Slice>(last.op)) is_idle = PlaceSlice(step, last);
    }
    idle_.push_back(is_idle);
  }
  facts_.clear();
  // A slice's whole comes before it, and a part's after, so each of these loops
  // spares the next a walk up a long chain.
  const auto flatten = [&](const Step& step) {
    for (const Value output : step.node.outputs) {
      if (parents_.contains(output.id)) parents_[output.id] = Resolve(output);
    }
  };
  for (size_t i = segment.steps.size(); i-- > 0;) {
    if (!idle_[i] || IsAnyOf<op::Concat>(segment.steps[i].node.op)) {
      flatten(segment.steps[i]);
    }
  }
  for (const Step& step : segment.steps) flatten(step);
}

Alias Aliases::Resolve(Value value) const {
  Alias alias = {value};
  for (auto parent = parents_.find(value.id); parent != parents_.end();
       parent = parents_.find(alias.whole.id)) {
    // A tensor with a pitch has nothing inside it.
    alias = {parent->second.whole, alias.offset + parent->second.offset,
             alias.pitch + parent->second.pitch};
  }
  return alias;
}

Aliases::Facts& Aliases::FactsOf(Value value) {
  return facts_.try_emplace(value.id, Facts{.unreshaped = value}).first->second;
}

bool Aliases::PlaceParts(int index, const Step& step, const SizedNode& concat) {
  const TensorType& whole = concat.outputs[0];
  const size_t axis = std::get<op::Concat>(concat.op).axis;
  const bool is_contiguous = Product(whole.shape, 0, axis) == 1;
  const bool joins_lines = axis + 1 == whole.shape.size();
  const size_t stride = StridesOf(whole.shape)[axis] * SizeOf(whole.dtype);
  auto operand = static_cast<int>(step.operands.size() - concat.inputs.size());
  size_t offset = 0;
  bool placed_all = true;
  for (const TensorType& type : concat.inputs) {
    const Value part = step.operands[operand];
    const Value source = FactsOf(part).unreshaped;
    const Facts& facts = FactsOf(source);
    const bool may_move = step.Reads(operand) && facts.maker != nullptr &&
                          !facts.is_exported && !parents_.contains(source.id) &&
                          BytesOf(type) * kMaxGrowth >= BytesOf(whole);
    // The Concat itself is the one dense read.
    if (may_move && (is_contiguous || (joins_lines && source == part &&
                                       facts.maker->kernel.writes_pitched &&
                                       facts.dense_reads == 1))) {
      parents_[source.id] = {step.node.outputs[0], offset,
                             is_contiguous ? 0 : whole.shape.back()};
      in_place_.insert({index, operand});
    } else {
      placed_all = false;
    }
    offset += type.shape[axis] * stride;
    ++operand;
  }
  return placed_all;
}

bool Aliases::PlaceSlice(const Step& step, const SizedNode& slice) {
  const auto& op = std::get<op::Slice>(slice.op);
  const Shape& whole = slice.inputs[0].shape;
  const Shape& part = slice.outputs[0].shape;
  const Facts& facts = FactsOf(step.node.outputs[0]);
  if (facts.is_exported) return false;
  const Shape strides = StridesOf(whole);
  int64_t start = 0;
  // The first and last of the axes that it cuts.
  size_t first = whole.size();
  size_t last = 0;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if (op.steps[axis] != 1 && part[axis] > 1) return false;
    start += op.starts[axis].value() * strides[axis];
    if (part[axis] == whole[axis]) continue;
    first = std::min(first, axis);
    last = axis;
  }
  const bool is_contiguous = Product(part, 0, last) == 1;
  if (!is_contiguous && (first + 1 != whole.size() || facts.dense_reads > 0)) {
    return false;
  }
  parents_[step.node.outputs[0].id] = {step.operands[0],
                                       start * SizeOf(slice.inputs[0].dtype),
                                       is_contiguous ? 0 : whole.back()};
  return true;
}

}  // namespace inferry
