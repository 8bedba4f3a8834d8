#include "engine/backends/fusion/strided_view.h"

namespace inferry {
namespace {

constexpr size_t kMaxMovements = 5;

std::optional<StridedView> Split(const StridedView& view, const Dims& dims) {
  StridedView result = {dims, Dims(dims.size(), 1), view.offset};
  size_t source = view.dims.size();
  Dim unsplit = 1;
  Dim stride = 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (dims[axis] == 1) continue;
    while (unsplit == 1) {
      if (source-- == 0) return std::nullopt;
      unsplit = view.dims[source];
      stride = view.strides[source];
    }
    const Dim rest = FloorDiv(unsplit, dims[axis]);
    if (rest * dims[axis] != unsplit) return std::nullopt;
    result.strides[axis] = stride;
    stride = stride * dims[axis];
    unsplit = rest;
  }
  return result;
}

}  // namespace

StridedView StridedView::Dense(const Dims& dims) {
  StridedView view = {dims};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    view.strides.push_back(Product(dims, axis + 1, dims.size()));
  }
  return view;
}

std::optional<StridedView> StridedView::After(const Op& op) const {
  if (const auto* reshape = std::get_if<op::Reshape>(&op)) {
    return Split(*this, reshape->dims);
  }
  StridedView result = *this;
  if (const auto* transpose = std::get_if<op::Transpose>(&op)) {
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      result.dims[axis] = dims[transpose->order[axis]];
      result.strides[axis] = strides[transpose->order[axis]];
    }
    return result;
  }
  if (const auto* broadcast = std::get_if<op::Broadcast>(&op)) {
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis] == 1) result.strides[axis] = 0;
    }
    result.dims = broadcast->dims;
    return result;
  }
  const auto* slice = std::get_if<op::Slice>(&op);
  if (slice == nullptr) return std::nullopt;
  result.dims = slice->sizes;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    result.offset = result.offset + slice->starts[axis] * strides[axis];
    // A step that is never taken may be large enough to overflow.
    if (result.dims[axis] != 1)
      result.strides[axis] = strides[axis] * slice->steps[axis];
  }
  return result;
}

std::vector<const Node*> MovementsBefore(
    const FusionSite& site, Value value,
    absl::FunctionRef<bool(const Node&)> passes,
    absl::FunctionRef<bool(const StridedView&)> suits) {
  std::vector<const Node*> chain;
  while (chain.size() < kMaxMovements) {
    const Node* node = site.SoleProducer(value);
    if (node == nullptr ||
        !(IsAnyOf<op::Transpose, op::Slice, op::Reshape>(node->op) ||
          passes(*node))) {
      break;
    }
    chain.insert(chain.begin(), node);
    value = node->inputs[0];
  }
  for (; !chain.empty(); chain.erase(chain.begin())) {
    std::optional<StridedView> view =
        StridedView::Dense(site.graph.type(chain[0]->inputs[0]).dims);
    for (const Node* node : chain) {
      if (view && !IsElementwise(node->op)) view = view->After(node->op);
    }
    if (view && suits(*view)) break;
  }
  return chain;
}

std::vector<const Node*> MovementsTo(const FusionSite& site, Value value) {
  std::vector<const Node*> chain = MovementsBefore(
      site, value,
      [](const Node& node) { return IsAnyOf<op::Broadcast>(node.op); },
      [](const StridedView&) { return true; });
  while (!chain.empty() && IsAnyOf<op::Reshape>(chain[0]->op)) {
    chain.erase(chain.begin());
  }
  return chain;
}

absl::StatusOr<StridedView> ViewThrough(const Shape& shape,
                                        std::span<const BindArgs> chain) {
  std::optional<StridedView> view = StridedView::Dense(ToDims(shape));
  for (const BindArgs& part : chain) {
    if (ElementCount(part.outputs[0].shape) == 0) {
      view = StridedView::Dense(ToDims(part.outputs[0].shape));
    } else if (view && !IsElementwise(part.op)) {
      view = view->After(part.op);
    }
  }
  if (!view) return absl::InternalError("the fused movements leave no view");
  return *std::move(view);
}

}  // namespace inferry
