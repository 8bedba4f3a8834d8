// ONNX Runtime's weights of a few bits, with a scale for each block. Those of a
// product become f32 at load. A table stays as it is, and only the rows that
// are asked for are worked out.

#include <array>
#include <bit>
#include <optional>
#include <vector>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/quantization.h"
#include "engine/import/onnx/operators.h"
#include "engine/import/onnx/small_integers.h"
#include "engine/tensor/convert.h"

namespace inferry::onnx_import {
namespace {

// What the 16 codes of bitsandbytes stand for, in its two formats.
constexpr std::array<float, 16> kFloat4 = {
    0, 1.0F / 192,  2.0F / 3,  1,  1.0F / 3,  0.5F,  1.0F / 6,  0.25F,
    0, -1.0F / 192, -2.0F / 3, -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F};
constexpr std::array<float, 16> kNormalFloat4 = {-1,
                                                 -0.696192801F,
                                                 -0.525073051F,
                                                 -0.394917488F,
                                                 -0.284441382F,
                                                 -0.184773430F,
                                                 -0.0910500363F,
                                                 0,
                                                 0.0795802996F,
                                                 0.160930201F,
                                                 0.246112302F,
                                                 0.337915242F,
                                                 0.440709829F,
                                                 0.562617004F,
                                                 0.722956836F,
                                                 1};

// Level `index` of those that fill bytes from the lowest bit up.
int LevelAt(const uint8_t* bytes, int64_t index, int bits) {
  return bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
}

int Bits(Builder& b, NodeView& n) {
  const int64_t bits = n.Int("bits", 4);
  if (bits == 2 || bits == 4 || bits == 8) return static_cast<int>(bits);
  b.Fail(Unsupported("attribute \"bits\" must be 2, 4 or 8, not ", bits));
  return 4;
}

int64_t BlockSize(Builder& b, int64_t size) {
  if (size >= 16 && size <= kMaxElements && std::has_single_bit<uint64_t>(size))
    return size;
  b.Fail(Invalid("attribute \"block_size\" must be a power of 2 from 16, not ",
                 size));
  return 16;
}

// [N, K]
absl::StatusOr<Shape> MatrixShape(NodeView& n) {
  Shape shape = {n.Int("N"), n.Int("K")};
  RETURN_IF_ERROR(Annotate(CheckedElementCount(shape).status(),
                           "attributes \"N\" and \"K\""));
  return shape;
}

// A constant input of `count` elements in any shape, as `dtype`.
absl::StatusOr<Tensor> Stored(Builder& b, NodeView& n, int index,
                              const char* name, DType dtype, int64_t count) {
  const std::optional<Tensor> tensor = b.constant(n.Input(index));
  RETURN_IF_ERROR(b.status());
  if (!tensor) {
    return Unsupported("input \"", name,
                       "\" is supported only when it is a constant");
  }
  if (tensor->size() != count ||
      (IsFloat(dtype) ? !IsFloat(tensor->dtype()) : tensor->dtype() != dtype)) {
    return Invalid("input \"", name, "\" must hold ", count, " elements of ",
                   NameOf(dtype), ", not ", TypeString(*tensor));
  }
  return ConvertTo(dtype, *tensor);
}

// f32[rows, blocks]. Packed ones start a new byte with each row.
absl::StatusOr<std::vector<float>> ZeroPoints(Builder& b, NodeView& n,
                                              int64_t rows, int64_t blocks,
                                              int bits) {
  const Value given = n.OptionalInput(3);
  std::vector<float> zeros(rows * blocks, static_cast<float>(1 << (bits - 1)));
  if (!given.valid()) return zeros;
  if (IsFloat(b.dtype(given))) {
    ASSIGN_OR_RETURN(const Tensor plain, Stored(b, n, 3, "zero_points",
                                                DType::kF32, rows * blocks));
    return ToVector<float>(plain);
  }
  const int64_t pitch = CeilDiv(blocks * bits, 8);
  ASSIGN_OR_RETURN(const Tensor packed,
                   Stored(b, n, 3, "zero_points", DType::kU8, rows * pitch));
  for (int64_t i = 0; i < rows * blocks; ++i) {
    zeros[i] = static_cast<float>(LevelAt(
        &packed.values<uint8_t>()[i / blocks * pitch], i % blocks, bits));
  }
  return zeros;
}

// The block of each column. GPTQ may put them in an order of its own.
absl::StatusOr<Shape> BlocksOfColumns(Builder& b, NodeView& n, int64_t columns,
                                      int64_t block_size) {
  Shape blocks(columns);
  for (int64_t i = 0; i < columns; ++i) blocks[i] = i / block_size;
  const Value given = n.OptionalInput(4);
  if (!given.valid()) return blocks;
  const int64_t count = CeilDiv(columns, block_size);
  const int64_t listed =
      Product(b.dims(given)) == columns ? columns : count * block_size;
  ASSIGN_OR_RETURN(const Tensor stated,
                   Stored(b, n, 4, "g_idx", DType::kI32, listed));
  for (int64_t i = 0; i < columns; ++i) {
    blocks[i] = stated.values<int32_t>()[i];
    if (blocks[i] < 0 || blocks[i] >= count)
      return Invalid("input \"g_idx\" names block ", blocks[i], " of ", count);
  }
  return blocks;
}

absl::StatusOr<Tensor> ExpandLevels(Builder& b, NodeView& n) {
  // The first allows a coarser product, and does not ask for one.
  n.Ignore({"accuracy_level"});
  n.Require("weight_prepacked", int64_t{0});
  const int bits = Bits(b, n);
  const int64_t block_size = BlockSize(b, n.Int("block_size"));
  ASSIGN_OR_RETURN(const Shape shape, MatrixShape(n));
  const int64_t rows = shape[0];
  const int64_t columns = shape[1];
  if (rows == 0 || columns == 0) return Invalid("N and K must be positive");
  const int64_t blocks = CeilDiv(columns, block_size);
  const int64_t pitch = blocks * block_size * bits / 8;
  ASSIGN_OR_RETURN(const Tensor levels,
                   Stored(b, n, 1, "B", DType::kU8, rows * pitch));
  ASSIGN_OR_RETURN(const Tensor scales,
                   Stored(b, n, 2, "scales", DType::kF32, rows * blocks));
  ASSIGN_OR_RETURN(const std::vector<float> zeros,
                   ZeroPoints(b, n, rows, blocks, bits));
  ASSIGN_OR_RETURN(const Shape block_of,
                   BlocksOfColumns(b, n, columns, block_size));
  ASSIGN_OR_RETURN(Tensor weights, Tensor::Uninitialized(DType::kF32, shape));
  float* out = weights.mutable_values<float>().data();
  for (int64_t row = 0; row < rows; ++row) {
    const uint8_t* bytes = &levels.values<uint8_t>()[row * pitch];
    const float* scale = &scales.values<float>()[row * blocks];
    const float* zero = &zeros[row * blocks];
    for (int64_t i = 0; i < columns; ++i) {
      *out++ =
          (static_cast<float>(LevelAt(bytes, i, bits)) - zero[block_of[i]]) *
          scale[block_of[i]];
    }
  }
  return weights;
}

// The blocks run through the whole matrix, and a byte's high half comes first.
absl::StatusOr<Tensor> ExpandCodes(Builder& b, NodeView& n) {
  n.Ignore({"training_mode"});
  const int64_t format = n.Int("quant_type");
  if (format != 0 && format != 1)
    return Invalid("attribute \"quant_type\" must be 0 or 1, not ", format);
  const int64_t block_size = BlockSize(b, n.Int("block_size"));
  ASSIGN_OR_RETURN(const Shape shape, MatrixShape(n));
  const int64_t count = ElementCount(shape);
  ASSIGN_OR_RETURN(const Tensor codes,
                   Stored(b, n, 1, "B", DType::kU8, CeilDiv(count, 2)));
  ASSIGN_OR_RETURN(const Tensor scales, Stored(b, n, 2, "absmax", DType::kF32,
                                               CeilDiv(count, block_size)));
  ASSIGN_OR_RETURN(Tensor weights, Tensor::Uninitialized(DType::kF32, shape));
  const std::array<float, 16>& meanings = format == 0 ? kFloat4 : kNormalFloat4;
  const uint8_t* bytes = codes.values<uint8_t>().data();
  const std::span<const float> scale = scales.values<float>();
  const std::span<float> out = weights.mutable_values<float>();
  for (int64_t i = 0; i < count; ++i)
    out[i] = meanings[LevelAt(bytes, i ^ 1, 4)] * scale[i / block_size];
  return weights;
}

// Input 0 times f32 `weights`[outputs, inputs], plus `bias` if it is valid.
Value ProductWith(Builder& b, NodeView& n, Value weights, Value bias) {
  const Value x = n.Input(0);
  return b.Cast(Dense(b, Widened(b, x), weights, Widened(b, bias)), b.dtype(x));
}

Value MatMulNBits(Builder& b, NodeView& n) {
  return ProductWith(b, n, b.Constant(ExpandLevels(b, n)), n.OptionalInput(5));
}

Value MatMulBnb4(Builder& b, NodeView& n) {
  const Value weights = b.Constant(ExpandCodes(b, n));
  return ProductWith(
      b, n, n.Flag("transB", true) ? weights : b.Transpose(weights, {1, 0}),
      {});
}

// The f32 levels in `bytes`, along a last axis that is so much longer.
Value Unpacked(Builder& b, Value bytes, int bits) {
  const int each = 8 / bits;
  std::vector<float> table;
  for (int value = 0; value < 256; ++value) {
    const auto byte = static_cast<uint8_t>(value);
    for (int i = 0; i < each; ++i)
      table.push_back(static_cast<float>(LevelAt(&byte, i, bits)));
  }
  const Value levels = Gather(
      b, b.Constant(MakeTensor(DType::kF32, {256, each}, table)), bytes, 0);
  return FlattenFrom(b, levels, b.rank(bytes) - 1);
}

Value GatherBlockQuantized(Builder& b, NodeView& n) {
  const Value data = n.Input(0);
  const Value indices = n.Input(1);
  const Value scales = n.Input(2);
  const Value zeros = n.OptionalInput(3);
  const int rank = b.rank(data);
  const int gathered = n.Axis("gather_axis", 0, rank);
  const int blocked = n.Axis("quantize_axis", 1, rank);
  const int bits = Bits(b, n);
  const int64_t block_size = BlockSize(b, n.Int("block_size", 128));
  if (!IsEightBit(b.dtype(data)))
    b.Fail(Unsupported("the table must hold integers of up to 8 bits"));
  if (!n.ok()) return {};
  // Other tables have 4-bit elements, which have been given a byte each.
  const bool is_packed =
      n.Int(kWidenedFromBits, 0) == 0 && b.dtype(data) == DType::kU8;
  if (is_packed && (gathered == blocked || blocked != rank - 1)) {
    return b.Fail(Invalid(
        "a table of bytes must have its blocks on the last axis, and be "
        "gathered on another"));
  }
  const int each = is_packed ? 8 / bits : 1;
  const Dim length = b.dim(data, blocked) * each;
  Dims per_block = b.dims(data);
  per_block[blocked] = CeilDiv(length, block_size);
  Dims per_byte = per_block;
  per_byte[blocked] = CeilDiv(per_block[blocked], each);
  if (b.dims(scales) != per_block ||
      (zeros.valid() && b.type(zeros) != Type{b.dtype(data), per_byte})) {
    return b.Fail(Invalid("expected scales ", ToString(per_block),
                          " and zero points ", ToString(per_byte)));
  }

  const auto levels = [&](Value x) {
    return each > 1 ? Unpacked(b, x, bits) : b.Cast(x, DType::kF32);
  };
  const Value block_of =
      b.Div(Positions(b, length, 0, 1), b.FromSizes({block_size}));
  // A parameter of the blocks, for each element that is gathered.
  const auto spread = [&](Value parameter, const auto& convert) {
    if (gathered == blocked) {
      return convert(
          Gather(b, parameter, Gather(b, block_of, indices, 0), gathered));
    }
    return Gather(b, convert(Gather(b, parameter, indices, gathered)), block_of,
                  blocked < gathered ? blocked : blocked - rank);
  };
  const Value steps = b.Sub(
      levels(Gather(b, data, indices, gathered)),
      zeros.valid() ? spread(zeros, levels)
                    : b.Scalar(DType::kF32, is_packed ? 1 << (bits - 1) : 0));
  const Value scale = spread(scales, [&](Value x) { return Widened(b, x); });
  return b.Cast(b.Mul(steps, scale), b.dtype(scales));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"com.microsoft.GatherBlockQuantized", GatherBlockQuantized},
    {"com.microsoft.MatMulBnb4", MatMulBnb4},
    {"com.microsoft.MatMulNBits", MatMulNBits},
});

}  // namespace

Operators PackedWeightOperators() { return kOperators; }

}  // namespace inferry::onnx_import
