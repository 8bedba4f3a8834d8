// The core operations, to which every importer lowers its format. The reference
// back end defines what each computes.
//
// Sizes are attributes, never operands: ReadSizes and SizeValues convert
// between the two. Operations on feature maps are channels-last. Axes are not
// negative. Plain values; the functions are thread-safe.

#ifndef ENGINE_GRAPH_OP_H_
#define ENGINE_GRAPH_OP_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "engine/graph/dim.h"
#include "engine/tensor/dtype.h"

namespace inferry {

class Graph;
struct Trees;

// The element type and sizes of a value. The rank is always known.
struct Type {
  bool operator==(const Type&) const = default;
  int rank() const { return static_cast<int>(dims.size()); }

  DType dtype = DType::kF32;
  Dims dims;
};

// "f32[batch, 3, 224, 224]".
std::string ToString(const Type& type);

using Axes = std::vector<int>;

enum class UnaryKind : uint8_t {
  // On any number.
  kAbs,
  kNeg,
  kSign,
  kClamp,  // To [alpha, beta].
  // On floats.
  kExp,
  kLog,
  kSqrt,
  kFloor,
  kCeil,
  kRound,  // Halves go to even.
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kErf,
  kTanh,
  kSigmoid,
  kSoftplus,
  kLeakyRelu,    // Slope alpha below zero.
  kElu,          // alpha * (exp(x) - 1) below zero.
  kHardSigmoid,  // alpha * x + beta, clamped to [0, 1].
  kHardSwish,    // x times that.
  kSilu,
  kGelu,
  kGeluTanh,
};

enum class BinaryKind : uint8_t {
  kAdd,  // Or, on bool.
  kSub,
  kMul,  // And, on bool.
  kDiv,  // Integers round towards zero.
  kPow,
  kMod,        // Takes the sign of the divisor.
  kRemainder,  // Takes the sign of the dividend.
  kMin,
  kMax,
  kBitAnd,  // On integers.
  // These give bool.
  kEqual,
  kLess,
  kLessOrEqual,
};

enum class ReduceKind : uint8_t { kSum, kMean, kProduct, kMin, kMax };
enum class PadMode : uint8_t { kConstant, kEdge, kReflect, kWrap };
enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };

// A window sliding over the axes between the batch and the channels.
struct Window {
  bool operator==(const Window&) const = default;
  int rank() const { return static_cast<int>(size.size()); }
  // The distance from the first tap to past the last.
  int64_t extent(int axis) const {
    return (size[axis] - 1) * dilations[axis] + 1;
  }

  Shape size;
  Shape strides;
  Shape dilations;
  Dims pad_before;
  Dims pad_after;
};

// Where a value halfway between two levels goes: ONNX takes the even one, and
// TFLite the one further from zero.
enum class Ties : uint8_t { kToEven, kAway };

// How all of a tensor's integers stand for numbers: (level - zero) * scale.
struct Quantization {
  bool operator==(const Quantization&) const = default;

  DType dtype = DType::kU8;
  float scale = 1;
  int32_t zero = 0;
  Ties ties = Ties::kToEven;
};

namespace op {

// Elementwise. Operands have one rank, and sizes of 1 broadcast.

struct Unary {
  bool operator==(const Unary&) const = default;
  UnaryKind kind;
  double alpha = 0;
  double beta = 0;
};

struct Binary {
  bool operator==(const Binary&) const = default;
  BinaryKind kind;
};

// (condition, then, otherwise)
struct Select {
  bool operator==(const Select&) const = default;
};

struct Cast {
  bool operator==(const Cast&) const = default;
  DType to;
};

// (f32 x, f32 scale, zero) to round(x / scale) + zero, saturated to the integer
// type of `zero`. NaN gives the lowest level. See graph/quantization.h.
struct Quantize {
  bool operator==(const Quantize&) const = default;
  Ties ties = Ties::kToEven;
};

// (integer x, f32 scale, zero of x's type) to the f32 (x - zero) * scale.
struct Dequantize {
  bool operator==(const Dequantize&) const = default;
};

// The same bytes, as another element type of the same size.
struct Reinterpret {
  bool operator==(const Reinterpret&) const = default;
  DType to;
};

// (x, bool conditions of any shape) to x. Fails the run with `message` unless
// all the conditions hold. It copies x, so give it a small one.
struct Check {
  bool operator==(const Check&) const = default;
  std::string message;
};

// Movement.

struct Reshape {
  bool operator==(const Reshape&) const = default;
  Dims dims;
};

// Output axis i is input axis order[i].
struct Transpose {
  bool operator==(const Transpose&) const = default;
  Axes order;
};

// On every axis, `sizes` elements from `starts`, `steps` apart.
struct Slice {
  bool operator==(const Slice&) const = default;
  Dims starts;
  Shape steps;
  Dims sizes;
};

struct Concat {
  bool operator==(const Concat&) const = default;
  int axis;
};

// Repeats axes of size 1.
struct Broadcast {
  bool operator==(const Broadcast&) const = default;
  Dims dims;
};

// (x, scalar fill). A negative amount crops.
struct Pad {
  bool operator==(const Pad&) const = default;
  PadMode mode;
  Dims before;
  Dims after;
};

// Indexing: (data, indices) and, to scatter, updates. Indices are i64 and count
// from the end when negative. One that is out of range fails the run.

// Replaces `axis` with the axes of the indices.
struct Gather {
  bool operator==(const Gather&) const = default;
  int axis;
};

// Each index replaces its own coordinate on `axis`.
struct GatherElements {
  bool operator==(const GatherElements&) const = default;
  int axis;
};

// With `combine`, each update is combined with what is in its place.
struct ScatterElements {
  bool operator==(const ScatterElements&) const = default;
  int axis;
  std::optional<ReduceKind> combine;  // Not kMean.
};

// The last axis of the indices holds leading coordinates, after `batch_axes`
// axes that the data shares with them.
struct GatherNd {
  bool operator==(const GatherNd&) const = default;
  int batch_axes;
};

struct ScatterNd {
  bool operator==(const ScatterNd&) const = default;
  std::optional<ReduceKind> combine;
};

// Along axes.

// Leaves the sorted `axes` with size 1.
struct Reduce {
  bool operator==(const Reduce&) const = default;
  ReduceKind kind;
  Axes axes;
};

struct CumulativeSum {
  bool operator==(const CumulativeSum&) const = default;
  int axis;
};

// Gives sorted values and their indices. Ties go to the lower index.
struct TopK {
  bool operator==(const TopK&) const = default;
  int axis;
  Dim k;
  bool largest = true;
};

struct Softmax {
  bool operator==(const Softmax&) const = default;
  int axis;
  bool log = false;
};

// (x, scale[C], shift[C]) over the last axis.
struct LayerNorm {
  bool operator==(const LayerNorm&) const = default;
  double epsilon;
};

// The discrete Fourier transform of complex numbers [..., length, 2].
struct Fourier {
  bool operator==(const Fourier&) const = default;
};

// Products and feature maps.

// [..., M, K] x [..., K, N], with one rank. Leading sizes of 1 broadcast.
struct MatMul {
  bool operator==(const MatMul&) const = default;
};

// Scaled dot-product attention within sequences that lie end to end, unpadded.
// A sequence's queries and its keys each count their positions from 0.
struct Attention {
  enum Operand : uint8_t {
    kQueries,  // [queries, heads * depth], as is the result.
    kKeys,     // [keys, heads * depth]
    kValues,   // The same.
    // Each is i64[sequences + 1]: where each sequence begins, and the end.
    // Offsets that do not rise from 0 to that fail the run.
    kQueryOffsets,
    kKeyOffsets,
    // Optional [heads, 2n + 1]. A score gains the entry for the key's position
    // less the query's, clamped to [-n, n].
    kBias,
  };
  bool operator==(const Attention&) const = default;

  int64_t heads;
  // A query sees only the keys that are at most this far from it.
  int64_t reach = kMaxElements;
};

// (x[N, ..., C], filters[O, ..., C / groups], bias[O], optional residual).
// With a window of no axes it is a dense layer on an x of any rank.
//
// The fused tail stands for Unary, Binary add and Unary, in that order.
struct Conv {
  bool operator==(const Conv&) const = default;
  bool has_tail() const { return activation || residual || final_activation; }

  Window window;
  int64_t groups = 1;
  std::optional<Unary> activation;
  bool residual = false;
  std::optional<Unary> final_activation;
  // If not empty, a leaky ReLU in the tail has these slopes, by output channel.
  std::vector<float> slopes;
};

struct Pool {
  enum Kind : uint8_t { kMax, kAverage, kAverageWithPadding };
  bool operator==(const Pool&) const = default;
  Kind kind;
  Window window;
  // Adds a last window that overhangs the padding, if it starts inside the map.
  bool round_up = false;
};

// (x, optional f32 scales[rank]). Without scales, each is the ratio of the
// sizes.
struct Resize {
  // Where an output pixel falls in the input.
  enum Coordinates : uint8_t {
    kHalfPixel,
    kHalfPixelSymmetric,  // Centred where the scaled size is not whole.
    kHalfPixelOrFirst,    // An output of size 1 takes the first pixel.
    kHalfPixelUnshifted,  // (x + 0.5) / scale
    kAlignCorners,
    kAsymmetric,  // x / scale
  };
  enum Rounding : uint8_t { kHalfDown, kHalfUp, kDown, kUp };
  bool operator==(const Resize&) const = default;

  Dims dims;
  Interpolation interpolation = Interpolation::kNearest;
  Coordinates coordinates = kAsymmetric;
  Rounding rounding = kDown;
  double cubic_a = -0.75;
  bool exclude_outside = false;
  bool antialias = false;
};

// (x[N, H, W, C], grid[N, h, w, 2] of x and y in [-1, 1]), and likewise for
// other numbers of axes.
struct GridSample {
  bool operator==(const GridSample&) const = default;
  Interpolation interpolation;
  PadMode outside;  // Zeros, the edge, or a reflection.
  bool align_corners;
};

// (x[N, H, W, C], boxes[R, 4], i64 pictures[R]) to [R, height, width, C], by
// averaging `samples` squared points a bin; 0 takes one for each pixel.
struct RoiAlign {
  bool operator==(const RoiAlign&) const = default;
  int64_t height;
  int64_t width;
  int64_t samples;
  double scale;
  bool half_pixel;
  // In place of the average, the largest weighted pixel of any point.
  bool largest = false;
};

// The same operands, to the maximum of each bin's whole pixels. A bin that is
// off the map, or whose picture does not exist, gives 0.
struct RoiPool {
  bool operator==(const RoiPool&) const = default;
  int64_t height;
  int64_t width;
  float scale;
};

// (corners[N, B, 4] of low x, low y, high x and high y, best first; i64
// groups[N, B]) to bool[N, B]. A box survives unless its group is negative, it
// overlaps an earlier survivor of its group by more than `overlap`, or `most`
// have survived.
struct Survivors {
  bool operator==(const Survivors&) const = default;
  float overlap;
  int64_t most = kMaxElements;
};

// Classical models. Each line of the last axis is one sample.

// f32 or f64 [..., features] to the f64 [..., targets] that the trees give it.
// See graph/trees.h.
struct Forest {
  bool operator==(const Forest&) const = default;
  std::shared_ptr<const Trees> trees;
};

// From the probability that i beats j, for each pair of classes i < j in order,
// to that of each class, by libsvm's iteration and with its stopping rule.
struct CouplePairs {
  bool operator==(const CouplePairs&) const = default;
  int64_t classes;
};

// On 8-bit levels. Passes make these from Quantize and Dequantize.

// (8-bit x, table[256]) to the table's entry for each byte of x.
struct Lookup {
  bool operator==(const Lookup&) const = default;
};

// (x, x's scalar zero, filters, filters' zeros[O]), all 8-bit, to the exact i32
// sums of a Conv on the levels less their zeros.
//
// If `scaled`, f32 scales[O] and bias[O] follow, and then the residual if the
// Conv has one. The result is sums * scales + bias, put through the Conv's tail
// in f32, and quantized if there is an `output`.
struct IntegerConv {
  enum Operand : uint8_t {
    kInput,
    kInputZero,
    kFilters,
    kFilterZeros,
    kScales,
    kBias,
    kResidual,
  };
  bool operator==(const IntegerConv&) const = default;

  Conv conv;
  bool scaled = false;
  // The levels to which the model rounds before it adds the residual, if any.
  std::optional<Quantization> before_residual;
  std::optional<Quantization> residual;  // Without this, the residual is f32.
  std::optional<Quantization> output;
};

// Dequantizes each operand, applies `inner` and `activation`, and quantizes.
struct OnLevels {
  bool operator==(const OnLevels&) const = default;

  std::variant<Binary, Pool, Reduce, Resize, MatMul> inner;
  std::vector<Quantization> inputs;
  std::optional<Unary> activation;
  Quantization output;
};

// Tensors from sizes.

// i64 0, 1, ..., count - 1.
struct Iota {
  bool operator==(const Iota&) const = default;
  Dim count;
};

struct SizeValues {
  bool operator==(const SizeValues&) const = default;
  DType dtype;
  Shape shape;
  Dims values;
};

// New random numbers, f32 or f64, each time that it runs. Never folded, merged
// or batched. Made by Draw, in graph/compose.h.
struct Random {
  enum Kind : uint8_t {
    kUniform,  // In [0, 1).
    kNormal,   // With mean 0 and variance 1.
    // These take an operand of the result's sizes.
    kGamma,    // (shapes), with scale 1.
    kPoisson,  // (rates)
  };
  bool operator==(const Random&) const = default;

  Kind kind;
  DType dtype;
  Dims dims;
  uint64_t seed;
  // How often it has run, which with the seed decides the numbers.
  std::shared_ptr<std::atomic<uint64_t>> runs;
};

// Sizes from data. Each gives values to symbols of its own.

// Has no output: sets each symbol to an element of its i64 operand.
struct ReadSizes {
  bool operator==(const ReadSizes&) const = default;
  Dims symbols;
};

// i64[rank, count] coordinates.
struct NonZero {
  bool operator==(const NonZero&) const = default;
  Dim count;
};

// (corners[N, B, 4], scores[N, classes, B], and the scalars i64 most per class,
// overlap and score thresholds) to i64[count, 3] of picture, class and box.
struct NonMaxSuppression {
  bool operator==(const NonMaxSuppression&) const = default;
  Dim count;
};

// (bool condition, the inputs of one branch, the inputs of the other). Branches
// see the symbols of the graph around them.
struct If {
  bool operator==(const If&) const = default;
  std::shared_ptr<const Graph> then_branch;
  std::shared_ptr<const Graph> else_branch;
  std::vector<Type> results;
  Dims symbols;  // Those result sizes that depend on the branch taken.
};

// (i64 most iterations, bool condition, the body's inputs after its first).
// The body takes the iteration's number first, and gives the next condition,
// the next carried values, and values to collect. The results are the last
// carried values, then each collected one stacked on a new first axis. The body
// sees the symbols of the graph around it. Made by a LoopBuilder.
struct Loop {
  bool operator==(const Loop&) const = default;
  std::shared_ptr<const Graph> body;
  std::vector<int> carried;  // Which of the body's inputs.
  std::vector<Type> results;
  Dims symbols;  // Those result sizes that the iterations decide.
};

}  // namespace op

using OpVariant = std::variant<
    op::Unary, op::Binary, op::Select, op::Cast, op::Reshape, op::Transpose,
    op::Slice, op::Concat, op::Broadcast, op::Pad, op::Gather,
    op::GatherElements, op::ScatterElements, op::GatherNd, op::ScatterNd,
    op::Reduce, op::CumulativeSum, op::TopK, op::Softmax, op::LayerNorm,
    op::MatMul, op::Conv, op::Pool, op::Resize, op::GridSample, op::RoiAlign,
    op::Iota, op::SizeValues, op::ReadSizes, op::NonZero, op::NonMaxSuppression,
    op::If, op::Loop, op::Random, op::Reinterpret, op::Check, op::Fourier,
    op::Survivors, op::RoiPool, op::Quantize, op::Dequantize, op::Lookup,
    op::IntegerConv, op::OnLevels, op::Forest, op::CouplePairs, op::Attention>;

template <typename T, typename Variant>
inline constexpr bool kIsAlternative = false;
template <typename T, typename... Ts>
inline constexpr bool kIsAlternative<T, std::variant<Ts...>> =
    (std::is_same_v<T, Ts> || ...);

// The variant, with its copies, moves and comparison compiled once. Inline,
// they would be much of the time to compile each file that handles graphs.
class Op : public OpVariant {
 public:
  Op();
  template <typename T>
    requires(kIsAlternative<T, OpVariant>)
  Op(T attributes)  // NOLINT(google-explicit-constructor): as a variant's
      : OpVariant(std::in_place_type<T>, std::move(attributes)) {}
  Op(const Op& other);
  Op(Op&& other) noexcept;
  Op& operator=(const Op& other);
  Op& operator=(Op&& other) noexcept;
  ~Op();
};

bool operator==(const Op& a, const Op& b);

template <typename... Ops>
bool IsAnyOf(const Op& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

inline bool IsElementwise(const Op& op) {
  return IsAnyOf<op::Unary, op::Binary, op::Select, op::Cast, op::Quantize,
                 op::Dequantize>(op);
}

// What `op` applies to the dequantized operands.
Op InnerOf(const op::OnLevels& op);

// Whether sizes after `op` are known only once it has run.
inline bool IsDataDependent(const Op& op) {
  return IsAnyOf<op::ReadSizes, op::NonZero, op::NonMaxSuppression, op::If,
                 op::Loop>(op);
}

// An If's branches or a Loop's body; none for any other operation.
std::vector<std::shared_ptr<const Graph>*> SubgraphsOf(Op& op);
std::vector<const Graph*> SubgraphsOf(const Op& op);

// Visits the sizes that `op` needs before it can run, its subgraphs aside.
void ForEachSize(Op& op, const std::function<void(Dim&)>& visit);
Dims SizesOf(Op op);

// The symbols to which `op` gives values.
Dims SymbolsDefinedBy(const Op& op);

// "Add", "Conv 3x3 /2 +residual +Relu".
std::string Describe(const Op& op);

}  // namespace inferry

#endif  // ENGINE_GRAPH_OP_H_
