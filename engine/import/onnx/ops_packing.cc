// Operators on codes that are packed several to a word.

#include <array>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/onnx/axes.h"
#include "engine/import/onnx/gguf_blocks.h"
#include "engine/import/onnx/operators.h"
#include "engine/tensor/convert.h"

namespace inferry::onnx_import {
namespace {

// Numbers of `count` digits in base `radix`, the least significant first.
struct Numeral {
  int64_t radix;
  int64_t count;
};

Value PlaceValues(Builder& b, Numeral numeral) {
  std::vector<int64_t> values = {1};
  while (std::ssize(values) < numeral.count)
    values.push_back(values.back() * numeral.radix);
  return b.Constant(MakeTensor(DType::kI64, {numeral.count}, values));
}

// Cropped, or padded with zeros.
Value WithLength(Builder& b, Value x, const Dim& length) {
  return PadAxis(b, x, b.rank(x) - 1, 0, length - b.dim(x, -1));
}

// Replaces each number of the last axis with its digits.
Value ToDigits(Builder& b, Value x, Numeral numeral) {
  if (numeral.count == 1 || !b.status().ok()) return x;
  const Value shifted = b.Div(Unsqueeze(b, x, {-1}), PlaceValues(b, numeral));
  const Value digits =
      b.Apply(BinaryKind::kMod, shifted, b.FromSizes({numeral.radix}));
  return FlattenFrom(b, digits, b.rank(x) - 1);
}

// The way back, to `length` numbers.
Value FromDigits(Builder& b, Value x, Numeral numeral, const Dim& length) {
  x = WithLength(b, x, length * numeral.count);
  if (numeral.count == 1 || !b.status().ok()) return x;
  Dims dims = b.dims(x);
  dims.back() = length;
  dims.emplace_back(numeral.count);
  const Value terms = b.Mul(b.Reshape(x, dims), PlaceValues(b, numeral));
  return Squeeze(b, Reduce(b, ReduceKind::kSum, terms, {-1}), {-1});
}

// Codes are the digits of a group. Groups and words are both strings of the
// widest fields of bits that divide them.
struct Packing {
  Dim Groups(const Dim& length) const { return CeilDiv(length, codes.count); }
  Dim Words(const Dim& length) const {
    return CeilDiv(Groups(length) * group.count, word.count);
  }

  Numeral codes = {2, 1};
  Numeral group = {2, 1};
  Numeral word = {2, 1};
};

Numeral StatedCodes(Builder& b, NodeView& n) {
  if (!n.Has("bits")) return {n.Int("radix"), n.Int("group_size")};
  const int64_t bits = n.Int("bits");
  if (bits >= 1 && bits <= 8) return {int64_t{1} << bits, 1};
  b.Fail(Invalid("attribute \"bits\" must be from 1 to 8, not ", bits));
  return {};
}

Packing StatedPacking(Builder& b, NodeView& n, DType word) {
  if (word != DType::kU8 && word != DType::kU32)
    b.Fail(Invalid("words must be u8 or u32, not ", NameOf(word)));
  const Numeral codes = StatedCodes(b, n);
  bool fits = codes.radix >= 2 && codes.radix <= 256 && codes.count >= 1;
  uint64_t values = 1;
  for (int64_t i = 0; fits && i < codes.count; ++i) {
    fits = values <= std::numeric_limits<int64_t>::max() / codes.radix;
    values *= codes.radix;
  }
  if (!fits) {
    b.Fail(
        Invalid("\"radix\" must be from 2 to 256, and its power \"group_size\" "
                "from 2 to 2^63 - 1"));
  }
  if (!n.ok()) return {};
  const auto group_bits = static_cast<int>(std::bit_width(values - 1));
  const int word_bits = 8 * static_cast<int>(SizeOf(word));
  const int field_bits = std::gcd(group_bits, word_bits);
  const int64_t radix = int64_t{1} << field_bits;
  return {
      codes, {radix, group_bits / field_bits}, {radix, word_bits / field_bits}};
}

// Swaps the node's axis with the last. Twice gives `x` again.
Value SwapAxisWithLast(Builder& b, NodeView& n, Value x) {
  const int axis = n.Axis("axis", -1, b.rank(x));
  Axes order = ListedAxes(b, std::nullopt, b.rank(x), b.rank(x));
  if (!n.ok()) return {};
  std::swap(order[axis], order.back());
  return b.Transpose(x, order);
}

Value Pack(Builder& b, NodeView& n) {
  const DType dtype = n.TypeCode("output_type", DType::kU8);
  const Packing packing = StatedPacking(b, n, dtype);
  const Value codes = b.Cast(SwapAxisWithLast(b, n, n.Input(0)), DType::kI64);
  if (!n.ok()) return {};
  const Dim length = b.dim(codes, -1);
  const Value groups =
      FromDigits(b, codes, packing.codes, packing.Groups(length));
  const Value words = FromDigits(b, ToDigits(b, groups, packing.group),
                                 packing.word, packing.Words(length));
  return SwapAxisWithLast(b, n, b.Cast(words, dtype));
}

Value Unpack(Builder& b, NodeView& n) {
  const Packing packing = StatedPacking(b, n, b.dtype(n.Input(0)));
  const Dims lengths = b.ToSizes(n.ScalarInput(1));
  Value words = b.Cast(SwapAxisWithLast(b, n, n.Input(0)), DType::kI64);
  if (!n.ok()) return {};
  // The reshape checks that the words are as many as the codes take.
  Dims dims = b.dims(words);
  dims.back() = packing.Words(lengths[0]);
  words = b.Reshape(words, dims);
  const Value groups = FromDigits(b, ToDigits(b, words, packing.word),
                                  packing.group, packing.Groups(lengths[0]));
  const Value codes =
      WithLength(b, ToDigits(b, groups, packing.codes), lengths[0]);
  return SwapAxisWithLast(b, n, b.Cast(codes, DType::kU8));
}

Value DequantizePacked(Builder& b, NodeView& n) {
  return b.Cast(
      DecodeGgufBlocks(b, n.Input(0), n.String("format"), n.Ints("shape")),
      n.TypeCode("output_dtype", DType::kF32));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"DequantizePacked", DequantizePacked},
    {"Pack", Pack},
    {"Unpack", Unpack},
});

}  // namespace

Operators PackingOperators() { return kOperators; }

}  // namespace inferry::onnx_import
