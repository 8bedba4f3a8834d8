#include "engine/graph/infer_types.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <string>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "engine/graph/graph.h"
#include "engine/graph/quantization.h"
#include "engine/graph/trees.h"

namespace inferry {
namespace {

using Inputs = std::span<const Type>;
using Inferred = absl::StatusOr<Type>;

// Keeps window arithmetic far from overflow.
constexpr int64_t kMaxWindow = int64_t{1} << 20;

bool Differ(const Dim& a, const Dim& b) {
  return a.is_constant() && b.is_constant() && a != b;
}
bool Negative(const Dim& dim) { return dim.is_constant() && dim.value() < 0; }

bool Differ(const Dims& a, const Dims& b) {
  return !std::equal(a.begin(), a.end(), b.begin(), b.end(),
                     [](const Dim& x, const Dim& y) { return !Differ(x, y); });
}

bool HasAxis(const Type& type, int axis) {
  return axis >= 0 && axis < type.rank();
}

bool Alike(Inputs inputs) {
  return std::all_of(inputs.begin(), inputs.end(), [&](const Type& type) {
    return type.dtype == inputs[0].dtype;
  });
}

bool AllFloat(Inputs inputs) {
  return Alike(inputs) && IsFloat(inputs[0].dtype);
}

Dims Part(const Dims& dims, size_t begin, size_t end) {
  return {dims.begin() + static_cast<int>(begin),
          dims.begin() + static_cast<int>(end)};
}

Dims Joined(Dims front, const Dims& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

absl::StatusOr<Dims> BroadcastDims(Dims a, const Dims& b) {
  if (a.size() != b.size()) return Invalid("the ranks must be equal");
  for (size_t i = 0; i < a.size(); ++i) {
    if (Differ(a[i], b[i]) && a[i] != 1 && b[i] != 1) {
      return Invalid("sizes ", a[i].value(), " and ", b[i].value(),
                     " do not broadcast");
    }
    a[i] = BroadcastSize(a[i], b[i]);
  }
  return a;
}

Inferred Infer(const op::Unary& op, Inputs in) {
  if (op.kind > UnaryKind::kClamp && !IsFloat(in[0].dtype))
    return Invalid("expected floats");
  return in[0];
}

Inferred Infer(const op::Binary& op, Inputs in) {
  if (!Alike(in)) return Invalid("the element types must be equal");
  if (op.kind == BinaryKind::kBitAnd && !IsInteger(in[0].dtype))
    return Invalid("expected integers");
  ASSIGN_OR_RETURN(Dims dims, BroadcastDims(in[0].dims, in[1].dims));
  return Type{op.kind >= BinaryKind::kEqual ? DType::kBool : in[0].dtype,
              std::move(dims)};
}

Inferred Infer(const op::Select& /*op*/, Inputs in) {
  if (in[0].dtype != DType::kBool || !Alike(in.subspan(1))) {
    return Invalid("expected a bool condition and two values of one type");
  }
  ASSIGN_OR_RETURN(Dims dims, BroadcastDims(in[1].dims, in[2].dims));
  ASSIGN_OR_RETURN(dims, BroadcastDims(dims, in[0].dims));
  return Type{in[1].dtype, std::move(dims)};
}

Inferred Infer(const op::Cast& op, Inputs in) {
  return Type{op.to, in[0].dims};
}

absl::StatusOr<Dims> BroadcastOfThree(Inputs in) {
  ASSIGN_OR_RETURN(const Dims dims, BroadcastDims(in[0].dims, in[1].dims));
  return BroadcastDims(dims, in[2].dims);
}

Inferred Infer(const op::Quantize& /*op*/, Inputs in) {
  if (in[0].dtype != DType::kF32 || in[1].dtype != DType::kF32 ||
      !HoldsLevels(in[2].dtype)) {
    return Invalid(
        "expected f32 values and scales, and integer zero points of at most 32 "
        "bits");
  }
  ASSIGN_OR_RETURN(Dims dims, BroadcastOfThree(in));
  return Type{in[2].dtype, std::move(dims)};
}

Inferred Infer(const op::Dequantize& /*op*/, Inputs in) {
  if (!HoldsLevels(in[0].dtype) || in[1].dtype != DType::kF32 ||
      in[2].dtype != in[0].dtype) {
    return Invalid(
        "expected integers of at most 32 bits, f32 scales, and zero points of "
        "the integers' type");
  }
  ASSIGN_OR_RETURN(Dims dims, BroadcastOfThree(in));
  return Type{DType::kF32, std::move(dims)};
}

Inferred Infer(const op::Lookup& /*op*/, Inputs in) {
  if (!IsEightBit(in[0].dtype) || in[1].dims != Dims{256})
    return Invalid("expected 8-bit integers and a table of 256 entries");
  return Type{in[1].dtype, in[0].dims};
}

Inferred Infer(const op::Reinterpret& op, Inputs in) {
  // Only 0 and 1 are bools.
  if (SizeOf(op.to) != SizeOf(in[0].dtype) ||
      (op.to == DType::kBool && in[0].dtype != DType::kBool)) {
    return Invalid("its bytes cannot be read as ", NameOf(op.to));
  }
  return Type{op.to, in[0].dims};
}

Inferred Infer(const op::Check& /*op*/, Inputs in) {
  if (in[1].dtype != DType::kBool) return Invalid("expected bool conditions");
  return in[0];
}

Inferred Infer(const op::Reshape& op, Inputs in) {
  if (Differ(Product(op.dims), Product(in[0].dims)))
    return Invalid("the elements do not fill ", ToString(op.dims));
  return Type{in[0].dtype, op.dims};
}

Inferred Infer(const op::Transpose& op, Inputs in) {
  Axes identity(in[0].rank());
  std::iota(identity.begin(), identity.end(), 0);
  if (!std::is_permutation(op.order.begin(), op.order.end(), identity.begin(),
                           identity.end())) {
    return Invalid("[", absl::StrJoin(op.order, ", "),
                   "] is not an order of the axes");
  }
  Type out = {in[0].dtype, {}};
  for (const int axis : op.order) out.dims.push_back(in[0].dims[axis]);
  return out;
}

Inferred Infer(const op::Slice& op, Inputs in) {
  const size_t rank = in[0].dims.size();
  if (op.starts.size() != rank || op.steps.size() != rank ||
      op.sizes.size() != rank) {
    return Invalid("expected a range for each axis");
  }
  for (size_t i = 0; i < rank; ++i) {
    if (op.steps[i] == 0 || op.steps[i] > kMaxElements ||
        op.steps[i] < -kMaxElements) {
      return Invalid("cannot step by ", op.steps[i]);
    }
    if (!op.sizes[i].is_constant() || op.sizes[i] == 0) continue;
    for (const Dim& index :
         {op.starts[i], op.starts[i] + (op.sizes[i] - 1) * op.steps[i]}) {
      if (!index.known() || Negative(index) ||
          Negative(in[0].dims[i] - 1 - index)) {
        return Invalid("index ", index.ToString(), " is outside axis ", i);
      }
    }
  }
  return Type{in[0].dtype, op.sizes};
}

Inferred Infer(const op::Concat& op, Inputs in) {
  if (!HasAxis(in[0], op.axis) || !Alike(in))
    return Invalid("expected one element type and an axis ", op.axis);
  Type out = in[0];
  for (const Type& part : in.subspan(1)) {
    if (part.rank() != out.rank()) return Invalid("the ranks must be equal");
    for (int i = 0; i < out.rank(); ++i) {
      if (i == op.axis) {
        out.dims[i] = out.dims[i] + part.dims[i];
      } else if (Differ(out.dims[i], part.dims[i])) {
        return Invalid("only axis ", op.axis, " may differ");
      } else if (part.dims[i].is_constant()) {
        out.dims[i] = part.dims[i];
      }
    }
  }
  return out;
}

Inferred Infer(const op::Broadcast& op, Inputs in) {
  ASSIGN_OR_RETURN(const Dims dims, BroadcastDims(in[0].dims, op.dims));
  if (Differ(dims, op.dims))
    return Invalid("cannot broadcast to ", ToString(op.dims));
  return Type{in[0].dtype, op.dims};
}

Inferred Infer(const op::Pad& op, Inputs in) {
  Type out = in[0];
  if (op.before.size() != out.dims.size() ||
      op.after.size() != out.dims.size() || !Alike(in) || in[1].rank() != 0) {
    return Invalid("expected two amounts for each axis and a scalar fill");
  }
  for (int i = 0; i < out.rank(); ++i) {
    const Dim kept = out.dims[i] + Min(op.before[i], 0) + Min(op.after[i], 0);
    out.dims[i] = out.dims[i] + op.before[i] + op.after[i];
    if (!kept.known() || Negative(kept) ||
        (op.mode != PadMode::kConstant && kept == 0 &&
         Differ(out.dims[i], 0))) {
      return Invalid("axis ", i, " is too short for its padding");
    }
  }
  return out;
}

absl::Status CheckIndexed(Inputs in, int axis) {
  if (!HasAxis(in[0], axis) || in[1].dtype != DType::kI64) {
    return Invalid("expected data with an axis ", axis, " and i64 indices");
  }
  return absl::OkStatus();
}

Inferred Infer(const op::Gather& op, Inputs in) {
  RETURN_IF_ERROR(CheckIndexed(in, op.axis));
  const Dims& data = in[0].dims;
  return Type{in[0].dtype, Joined(Joined(Part(data, 0, op.axis), in[1].dims),
                                  Part(data, op.axis + 1, data.size()))};
}

Inferred Infer(const op::GatherElements& op, Inputs in) {
  RETURN_IF_ERROR(CheckIndexed(in, op.axis));
  if (in[0].rank() != in[1].rank()) return Invalid("the ranks must be equal");
  for (int i = 0; i < in[0].rank(); ++i) {
    if (i != op.axis && Negative(in[0].dims[i] - in[1].dims[i])) {
      return Invalid("the indices are longer than the data on axis ", i);
    }
  }
  return Type{in[0].dtype, in[1].dims};
}

Inferred Infer(const op::GatherNd& op, Inputs in) {
  RETURN_IF_ERROR(CheckIndexed(in, op.batch_axes));
  const Dims& data = in[0].dims;
  const Dims& indices = in[1].dims;
  if (in[1].rank() <= op.batch_axes || !indices.back().is_constant() ||
      op.batch_axes + indices.back().value() > in[0].rank() ||
      Differ(Part(data, 0, op.batch_axes), Part(indices, 0, op.batch_axes))) {
    return Invalid(
        "the last axis of the indices must be a fixed number of coordinates in "
        "the data");
  }
  return Type{
      in[0].dtype,
      Joined(Part(indices, 0, indices.size() - 1),
             Part(data, op.batch_axes + indices.back().value(), data.size()))};
}

// Scattering takes the updates that the matching gather would give.
Inferred InferScatter(const Inferred& gathered, Inputs in) {
  RETURN_IF_ERROR(gathered.status());
  if (in[2].dtype != gathered->dtype || Differ(in[2].dims, gathered->dims)) {
    return Invalid("the updates must be ", ToString(*gathered));
  }
  return in[0];
}

Inferred Infer(const op::ScatterElements& op, Inputs in) {
  return InferScatter(Infer(op::GatherElements{op.axis}, in), in);
}
Inferred Infer(const op::ScatterNd& /*op*/, Inputs in) {
  return InferScatter(Infer(op::GatherNd{0}, in), in);
}

Inferred Infer(const op::Reduce& op, Inputs in) {
  Type out = in[0];
  int previous = -1;
  for (const int axis : op.axes) {
    if (!HasAxis(out, axis) || axis <= previous)
      return Invalid("cannot reduce axes [", absl::StrJoin(op.axes, ", "), "]");
    out.dims[axis] = 1;
    previous = axis;
  }
  return out;
}

Inferred Infer(const op::CumulativeSum& op, Inputs in) {
  if (!HasAxis(in[0], op.axis)) return Invalid("there is no axis ", op.axis);
  return in[0];
}

Inferred Infer(const op::TopK& op, Inputs in) {
  if (!HasAxis(in[0], op.axis) || Negative(in[0].dims[op.axis] - op.k)) {
    return Invalid("cannot take ", op.k.ToString(), " values along axis ",
                   op.axis);
  }
  Type out = in[0];
  out.dims[op.axis] = op.k;
  return out;
}

Inferred Infer(const op::Softmax& op, Inputs in) {
  if (!HasAxis(in[0], op.axis) || !AllFloat(in))
    return Invalid("expected floats with an axis ", op.axis);
  return in[0];
}

Inferred Infer(const op::LayerNorm& /*op*/, Inputs in) {
  if (!AllFloat(in) || in[0].rank() == 0 ||
      Differ(in[1].dims, {in[0].dims.back()}) ||
      Differ(in[2].dims, {in[0].dims.back()})) {
    return Invalid(
        "expected floats, with a scale and a shift as long as the last axis");
  }
  return in[0];
}

Inferred Infer(const op::Fourier& /*op*/, Inputs in) {
  if (!AllFloat(in) || in[0].rank() < 2 || Differ(in[0].dims.back(), 2))
    return Invalid("expected floats [..., length, 2]");
  return in[0];
}

Inferred Infer(const op::Attention& op, Inputs in) {
  using enum op::Attention::Operand;
  const Type& queries = in[kQueries];
  const Type& keys = in[kKeys];
  if (!AllFloat(in.first(3)) || queries.rank() != 2 || keys.rank() != 2 ||
      Differ(queries.dims[1], keys.dims[1]) ||
      Differ(keys.dims, in[kValues].dims)) {
    return Invalid("expected floats [queries, W], [keys, W] and [keys, W]");
  }
  const Dim& width = queries.dims[1];
  if (op.heads < 1 || op.reach < 0 || op.reach > kMaxElements ||
      (width.is_constant() && width.value() % op.heads != 0))
    return Invalid(
        "expected heads that divide the width, and a reach from 0 up");
  const Type& offsets = in[kQueryOffsets];
  if (offsets.dtype != DType::kI64 || in[kKeyOffsets].dtype != DType::kI64 ||
      offsets.rank() != 1 || Differ(offsets.dims, in[kKeyOffsets].dims) ||
      offsets.dims[0] == 0) {
    return Invalid("expected two lists of offsets, each i64[sequences + 1]");
  }
  if (in.size() == kBias) return queries;
  const Type& bias = in[kBias];
  if (bias.dtype != queries.dtype || bias.rank() != 2 ||
      Differ(bias.dims[0], op.heads) ||
      (bias.dims[1].is_constant() && bias.dims[1].value() % 2 == 0)) {
    return Invalid("expected a bias [heads, 2n + 1]");
  }
  return queries;
}

Inferred Infer(const op::MatMul& /*op*/, Inputs in) {
  const Dims& a = in[0].dims;
  const Dims& b = in[1].dims;
  const size_t rank = a.size();
  if (!Alike(in) || rank < 2 || b.size() != rank ||
      Differ(a[rank - 1], b[rank - 2])) {
    return Invalid("expected [..., M, K] and [..., K, N] of one element type");
  }
  ASSIGN_OR_RETURN(Dims dims,
                   BroadcastDims(Part(a, 0, rank - 2), Part(b, 0, rank - 2)));
  return Type{in[0].dtype, Joined(std::move(dims), {a[rank - 2], b[rank - 1]})};
}

absl::Status CheckWindow(const Window& window) {
  const size_t rank = window.size.size();
  for (const Shape* numbers :
       {&window.size, &window.strides, &window.dilations}) {
    if (numbers->size() != rank ||
        std::any_of(numbers->begin(), numbers->end(),
                    [](int64_t n) { return n < 1 || n > kMaxWindow; })) {
      return Invalid("expected ", rank,
                     " window sizes, strides and dilations from 1 to ",
                     kMaxWindow, ", not ", ToString(*numbers));
    }
  }
  for (const Dims* pads : {&window.pad_before, &window.pad_after}) {
    if (pads->size() != rank ||
        std::any_of(pads->begin(), pads->end(), [](const Dim& pad) {
          return Negative(pad) || Negative(kMaxWindow - pad);
        })) {
      return Invalid("expected ", rank, " paddings from 0 to ", kMaxWindow,
                     ", not ", ToString(*pads));
    }
  }
  return CheckedElementCount(window.size).status();
}

// `x` with each spatial size replaced by the number of window positions.
Inferred Slide(const Window& window, bool round_up, Type x) {
  RETURN_IF_ERROR(CheckWindow(window));
  if (x.rank() != window.rank() + 2)
    return Invalid("expected an input of rank ", window.rank() + 2);
  for (int i = 0; i < window.rank(); ++i) {
    Dim& size = x.dims[i + 1];
    const Dim stride = window.strides[i];
    const Dim slack =
        size + window.pad_before[i] + window.pad_after[i] - window.extent(i);
    size = round_up ? Min(CeilDiv(slack + stride, stride),
                          CeilDiv(size + window.pad_before[i], stride))
                    : FloorDiv(slack + stride, stride);
    if (Negative(size - 1))
      return Invalid("the input is smaller than the window");
  }
  return x;
}

Inferred Infer(const op::Conv& op, Inputs in) {
  const Dims& filters = in[1].dims;
  const int spatial = op.window.rank();
  if (!AllFloat(in) || in[0].rank() == 0 || in[1].rank() != spatial + 2 ||
      Differ(Part(filters, 1, spatial + 1), ToDims(op.window.size)) ||
      Differ(in[2].dims, {filters[0]})) {
    return Invalid("expected floats, filters of size ",
                   ToString(op.window.size), " and a bias for each");
  }
  if (op.groups < 1 || op.groups > kMaxElements ||
      Differ(FloorDiv(filters[0], op.groups) * op.groups, filters[0])) {
    return Invalid("the filters do not make ", op.groups, " groups");
  }
  if (const Dim channels = filters.back() * op.groups;
      Differ(in[0].dims.back(), channels)) {
    return Invalid("expected ", channels.ToString(), " input channels");
  }
  ASSIGN_OR_RETURN(Type out,
                   spatial == 0 ? in[0] : Slide(op.window, false, in[0]));
  out.dims.back() = filters[0];
  if (op.residual && Differ(in[3].dims, out.dims))
    return Invalid("the residual must be ", ToString(out));
  if (!op.slopes.empty() &&
      (out.dtype != DType::kF32 || filters[0] != std::ssize(op.slopes)))
    return Invalid("expected f32, and a slope for each filter");
  return out;
}

Inferred Infer(const op::Pool& op, Inputs in) {
  return Slide(op.window, op.round_up, in[0]);
}

Inferred Infer(const op::Resize& op, Inputs in) {
  if (op.dims.size() != in[0].dims.size() ||
      (in.size() > 1 &&
       (in[1].dtype != DType::kF32 || Differ(in[1].dims, {in[0].rank()})))) {
    return Invalid("expected a size, and perhaps an f32 scale, for each axis");
  }
  for (int i = 0; i < in[0].rank(); ++i) {
    if (in[0].dims[i] == 0 && Differ(op.dims[i], 0))
      return Invalid("axis ", i, " is empty");
  }
  return Type{in[0].dtype, op.dims};
}

Inferred Infer(const op::IntegerConv& op, Inputs in) {
  using enum op::IntegerConv::Operand;
  const Type& filters = in[kFilters];
  if (!IsEightBit(in[kInput].dtype) || !IsEightBit(filters.dtype) ||
      filters.rank() == 0 || in[kInputZero] != Type{in[kInput].dtype, {}} ||
      in[kFilterZeros] != Type{filters.dtype, {filters.dims[0]}}) {
    return Invalid(
        "expected 8-bit integers with one zero point, and 8-bit filters with "
        "one each");
  }
  const Type vector = {DType::kF32, {filters.dims[0]}};
  // See graph/fixed_point.h.
  const Type exact = {DType::kF64, vector.dims};
  if (op.scaled ? (in[kScales] != vector && in[kScales] != exact) ||
                      in[kBias] != vector
                : op.conv.has_tail() || op.output) {
    return Invalid("expected an f32 scale and bias for each filter");
  }
  std::vector<Type> floats = {
      {DType::kF32, in[kInput].dims}, {DType::kF32, filters.dims}, vector};
  if (op.conv.residual) {
    if (in[kResidual].dtype != (op.residual ? op.residual->dtype : DType::kF32))
      return Invalid("the residual is not of the type that is stated");
    floats.push_back({DType::kF32, in[kResidual].dims});
  }
  ASSIGN_OR_RETURN(Type out, Infer(op.conv, floats));
  if (!op.scaled) out.dtype = DType::kI32;
  if (op.output) out.dtype = op.output->dtype;
  return out;
}

Inferred Infer(const op::OnLevels& op, Inputs in) {
  std::vector<Type> floats;
  for (size_t i = 0; i < in.size(); ++i) {
    if (in[i].dtype != op.inputs[i].dtype)
      return Invalid("an operand is not of the type that is stated");
    floats.push_back({DType::kF32, in[i].dims});
  }
  ASSIGN_OR_RETURN(const std::vector<Type> out,
                   InferTypes(InnerOf(op), floats));
  return Type{op.output.dtype, out[0].dims};
}

bool IsFeatureMap(const Type& x) {
  return IsFloat(x.dtype) && x.rank() >= 3 &&
         Product(x.dims, 1, x.dims.size() - 1) != 0;
}

Inferred Infer(const op::GridSample& /*op*/, Inputs in) {
  const Dims& grid = in[1].dims;
  if (!IsFeatureMap(in[0]) || in[1].rank() != in[0].rank() ||
      Differ(grid[0], in[0].dims[0]) || Differ(grid.back(), in[0].rank() - 2)) {
    return Invalid("expected feature maps and a grid of points for each");
  }
  Type out = in[0];
  std::copy(grid.begin() + 1, grid.end() - 1, out.dims.begin() + 1);
  return out;
}

Inferred Infer(const op::RoiAlign& op, Inputs in) {
  if (!IsFeatureMap(in[0]) || in[0].rank() != 4 || in[2].rank() != 1 ||
      in[2].dtype != DType::kI64 || Differ(in[1].dims, {in[2].dims[0], 4}) ||
      op.height < 1 || op.width < 1 || op.samples < 0) {
    return Invalid(
        "expected 2-D feature maps, boxes and a picture index for each box");
  }
  return Type{in[0].dtype, {in[1].dims[0], op.height, op.width, in[0].dims[3]}};
}

Inferred Infer(const op::RoiPool& op, Inputs in) {
  return Infer(op::RoiAlign{op.height, op.width, 0, op.scale, false}, in);
}

Inferred Infer(const op::Survivors& /*op*/, Inputs in) {
  if (in[1].rank() != 2 || in[1].dtype != DType::kI64 ||
      Differ(in[0].dims, {in[1].dims[0], in[1].dims[1], 4})) {
    return Invalid("expected boxes [N, B, 4] and i64 groups [N, B]");
  }
  return Type{DType::kBool, in[1].dims};
}

Inferred Infer(const op::Forest& op, Inputs in) {
  if ((in[0].dtype != DType::kF32 && in[0].dtype != DType::kF64) ||
      in[0].rank() == 0 || Negative(in[0].dims.back() - op.trees->features)) {
    return Invalid("expected rows of at least ", op.trees->features,
                   " features, in f32 or f64");
  }
  Type out = {DType::kF64, in[0].dims};
  out.dims.back() = op.trees->targets;
  return out;
}

Inferred Infer(const op::CouplePairs& op, Inputs in) {
  if (!AllFloat(in) || in[0].rank() == 0 || op.classes < 2 ||
      op.classes > kMaxWindow ||
      Differ(in[0].dims.back(), op.classes * (op.classes - 1) / 2)) {
    return Invalid("expected a float for each pair of ", op.classes,
                   " classes");
  }
  Type out = in[0];
  out.dims.back() = op.classes;
  return out;
}

Inferred Infer(const op::Random& op, Inputs in) {
  if ((op.dtype != DType::kF32 && op.dtype != DType::kF64) ||
      (!in.empty() && Differ(in[0].dims, op.dims))) {
    return Invalid("expected f32 or f64, and a parameter for each element");
  }
  return Type{op.dtype, op.dims};
}

Inferred Infer(const op::Iota& op, Inputs /*in*/) {
  return Type{DType::kI64, {op.count}};
}

Inferred Infer(const op::SizeValues& op, Inputs /*in*/) {
  if (Product(ToDims(op.shape)) != std::ssize(op.values))
    return Invalid("the values do not fill the shape");
  return Type{op.dtype, ToDims(op.shape)};
}

// The type is that of the operand; the node has no output.
Inferred Infer(const op::ReadSizes& op, Inputs in) {
  if (in[0].dtype != DType::kI64 ||
      Product(in[0].dims) != std::ssize(op.symbols)) {
    return Invalid("expected ", op.symbols.size(), " i64 values");
  }
  return in[0];
}

Inferred Infer(const op::NonZero& op, Inputs in) {
  return Type{DType::kI64, {in[0].rank(), op.count}};
}

Inferred Infer(const op::NonMaxSuppression& op, Inputs in) {
  if (in[1].rank() != 3 ||
      Differ(in[0].dims, {in[1].dims[0], in[1].dims[2], 4}) ||
      in[2].rank() + in[3].rank() + in[4].rank() != 0) {
    return Invalid(
        "expected boxes [N, B, 4], scores [N, classes, B] and three scalars");
  }
  return Type{DType::kI64, {op.count, 3}};
}

// The type is that of the condition; the outputs are op.results.
Inferred Infer(const op::If& /*op*/, Inputs in) {
  if (in[0] != Type{DType::kBool, {}})
    return Invalid("the condition must be one bool");
  return in[0];
}

// Likewise.
Inferred Infer(const op::Loop& /*op*/, Inputs in) {
  if (in[0] != Type{DType::kI64, {}} || in[1] != Type{DType::kBool, {}})
    return Invalid("expected one i64 count and one bool condition");
  return in[1];
}

bool TakesOperands(const Op& op, size_t count) {
  if (const auto* loop = std::get_if<op::Loop>(&op))
    return count == 1 + loop->body->inputs().size();
  if (const auto* random = std::get_if<op::Random>(&op))
    return count == (random->kind >= op::Random::kGamma ? 1 : 0);
  if (const auto* conv = std::get_if<op::Conv>(&op))
    return count == (conv->residual ? 4 : 3);
  if (const auto* integer = std::get_if<op::IntegerConv>(&op))
    return count ==
           4U + (integer->scaled ? 2 : 0) + (integer->conv.residual ? 1 : 0);
  if (const auto* levels = std::get_if<op::OnLevels>(&op))
    return count == levels->inputs.size();
  if (const auto* branch = std::get_if<op::If>(&op)) {
    return count == 1 + branch->then_branch->inputs().size() +
                        branch->else_branch->inputs().size();
  }
  if (IsAnyOf<op::Concat>(op)) return count >= 1;
  if (IsAnyOf<op::Resize>(op)) return count == 1 || count == 2;
  if (IsAnyOf<op::Iota, op::SizeValues>(op)) return count == 0;
  if (IsAnyOf<op::NonMaxSuppression>(op)) return count == 5;
  if (IsAnyOf<op::Attention>(op)) return count == 5 || count == 6;
  if (IsAnyOf<op::Select, op::ScatterElements, op::ScatterNd, op::LayerNorm,
              op::RoiAlign, op::RoiPool, op::Quantize, op::Dequantize>(op))
    return count == 3;
  if (IsAnyOf<op::Binary, op::Pad, op::Gather, op::GatherElements, op::GatherNd,
              op::MatMul, op::GridSample, op::Check, op::Survivors, op::Lookup>(
          op)) {
    return count == 2;
  }
  return count == 1;
}

absl::Status CheckSizes(const Dims& dims) {
  Shape shape;
  for (const Dim& dim : dims) {
    if (!dim.known())
      return Invalid("a size overflows, divides by zero or is too intricate");
    shape.push_back(dim.is_constant() ? dim.value() : 1);
  }
  return CheckedElementCount(shape).status();
}

absl::StatusOr<std::vector<Type>> InferChecked(const Op& op, Inputs in) {
  if (!TakesOperands(op, in.size())) return Invalid("wrong number of operands");
  for (const Dim& size : SizesOf(op)) {
    if (!size.known()) return CheckSizes({size});
  }
  ASSIGN_OR_RETURN(
      Type out,
      std::visit([&](const auto& attributes) { return Infer(attributes, in); },
                 op));
  RETURN_IF_ERROR(CheckSizes(out.dims));
  if (const auto* branch = std::get_if<op::If>(&op)) return branch->results;
  if (const auto* loop = std::get_if<op::Loop>(&op)) {
    for (const Type& result : loop->results)
      RETURN_IF_ERROR(CheckSizes(result.dims));
    return loop->results;
  }
  std::vector<Type> types;
  if (!IsAnyOf<op::ReadSizes>(op)) types.push_back(out);
  if (IsAnyOf<op::TopK>(op)) types.push_back({DType::kI64, out.dims});
  return types;
}

}  // namespace

absl::StatusOr<std::vector<Type>> InferTypes(const Op& op,
                                             std::span<const Type> inputs) {
  absl::StatusOr<std::vector<Type>> types = InferChecked(op, inputs);
  if (types.ok() || inputs.empty()) return types;
  const auto print = [](std::string* out, const Type& type) {
    *out += ToString(type);
  };
  const bool channels_last =
      IsAnyOf<op::Conv, op::Pool, op::GridSample, op::RoiAlign, op::RoiPool>(
          op);
  return Invalid(types.status().message(), "; got ",
                 absl::StrJoin(inputs.begin(), inputs.end(), ", ", print),
                 channels_last ? " (channels last)" : "");
}

}  // namespace inferry
