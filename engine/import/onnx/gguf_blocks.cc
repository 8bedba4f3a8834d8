#include "engine/import/onnx/gguf_blocks.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/tensor/convert.h"

namespace inferry::onnx_import {
namespace {

// The number that a byte, or a field of its bits, stands for.
using Meaning = absl::FunctionRef<double(int)>;

double Itself(int code) { return code; }
double Signed(int byte) { return static_cast<int8_t>(byte); }

template <int kMiddle>
double Minus(int code) {
  return code - kMiddle;
}

template <int kWeight>
double Times(int code) {
  return code * kWeight;
}

// The uneven levels of IQ4.
double NonLinear(int code) {
  constexpr auto kLevels =
      std::to_array<int>({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25,
                          38, 53, 69, 89, 113});
  return kLevels[code];
}

// A float with `fraction_bits`, a `bias` and no sign.
double SmallFloat(int code, int fraction_bits, int bias) {
  const int one = 1 << fraction_bits;
  const int exponent = code / one;
  return std::ldexp(code % one + (exponent > 0 ? one : 0),
                    std::max(exponent, 1) - bias - fraction_bits);
}

// The formats keep it doubled, and their scales halved.
double DoubledE2M1(int code) {
  const double magnitude = 2 * SmallFloat(code % 8, 1, 1);
  return code > 8 ? -magnitude : magnitude;
}

// Reads the same part of every block. Each result is f32[blocks, numbers].
class Blocks {
 public:
  Blocks(Builder& b, Value bytes) : b_(b), bytes_(bytes) {}

  Builder& builder() const { return b_; }

  Value Bytes(int offset, int count, Meaning meaning) const {
    std::vector<double> table(256);
    for (int byte = 0; byte < 256; ++byte) table[byte] = meaning(byte);
    return Gather(b_, b_.Constant(MakeTensor(DType::kF32, {256}, table)),
                  SliceAxis(b_, bytes_, 1, offset, count), 0);
  }

  // Each `run` of bytes gives all its lowest fields of `bits`, then the next.
  Value Fields(int offset, int count, int bits, int run,
               Meaning meaning = Itself) const {
    Values planes;
    for (int shift = 0; shift < 8; shift += bits) {
      const Value plane = Bytes(offset, count, [&](int byte) {
        return meaning((byte >> shift) % (1 << bits));
      });
      planes.push_back(InGroups(plane, count / run));
    }
    return FlattenFrom(b_, Concat(b_, planes, 2), 1);
  }

  // One little-endian f16 or f32.
  Value Float(int offset, DType dtype = DType::kF16) const {
    const DType word = dtype == DType::kF16 ? DType::kU16 : DType::kU32;
    Value bits = b_.Scalar(word, 0);
    for (int i = static_cast<int>(SizeOf(dtype)) - 1; i >= 0; --i) {
      bits = b_.Add(Scaled(b_, bits, 256),
                    b_.Cast(SliceAxis(b_, bytes_, 1, offset + i, 1), word));
    }
    return b_.Cast(b_.Emit(op::Reinterpret{dtype}, {bits}), DType::kF32);
  }

  // Each of `operands` serves an equal run of `levels`.
  Value ByGroup(BinaryKind kind, Value levels, Value operands) const {
    return b_.Reshape(b_.Apply(kind, InGroups(levels, b_.dim(operands, 1)),
                               Unsqueeze(b_, operands, {2})),
                      b_.dims(levels));
  }

  Value Scale(Value levels, Value scales) const {
    return ByGroup(BinaryKind::kMul, levels, scales);
  }

  // Both are scaled by the f16 at `offset`.
  Value Scale(Value levels, Value scales, int offset) const {
    return Scale(levels, b_.Mul(Float(offset), scales));
  }

  // The f16 at `offset` multiplies the scales, and the next one the minima.
  Value ScaleAndLower(Value levels, Value scales, Value minima,
                      int offset) const {
    return ByGroup(BinaryKind::kSub, Scale(levels, scales, offset),
                   b_.Mul(Float(offset + 2), minima));
  }

 private:
  Value InGroups(Value x, const Dim& groups) const {
    return b_.Reshape(x,
                      {b_.dim(x, 0), groups, FloorDiv(b_.dim(x, 1), groups)});
  }

  Builder& b_;
  Value bytes_;
};

// The 32 levels of Q5_0 and Q5_1: their top bits, then the rest.
Value FiveBitLevels(const Blocks& x, int offset, Meaning low) {
  return x.builder().Add(x.Fields(offset, 4, 1, 1, Times<16>),
                         x.Fields(offset + 4, 16, 4, 16, low));
}

// Q4_K and Q5_K keep eight scales and eight minima, of 6 bits each.
Value WithSixBitScales(const Blocks& x, Value levels) {
  Builder& b = x.builder();
  const Value nibbles = x.Fields(12, 4, 4, 4);
  const auto eight = [&](int offset) {
    const Value top = x.Bytes(offset, 4, [](int v) { return (v >> 6) << 4; });
    return Concat(b,
                  {x.Bytes(offset, 4, [](int v) { return v % 64; }),
                   b.Add(top, SliceAxis(b, nibbles, 1, offset - 4, 4))},
                  1);
  };
  return x.ScaleAndLower(levels, eight(4), eight(8), 0);
}

Value Q2K(const Blocks& x) {
  return x.ScaleAndLower(x.Fields(16, 64, 2, 32),
                         x.Bytes(0, 16, [](int v) { return v % 16; }),
                         x.Bytes(0, 16, [](int v) { return v >> 4; }), 80);
}

Value Q3K(const Blocks& x) {
  Builder& b = x.builder();
  return x.Scale(b.Add(x.Fields(32, 64, 2, 32, Minus<4>),
                       x.Fields(0, 32, 1, 32, Times<4>)),
                 b.Add(x.Fields(96, 8, 4, 8, Minus<32>),
                       x.Fields(104, 4, 2, 4, Times<16>)),
                 108);
}

Value Q4K(const Blocks& x) {
  return WithSixBitScales(x, x.Fields(16, 128, 4, 32));
}

Value Q5K(const Blocks& x) {
  return WithSixBitScales(x,
                          x.builder().Add(x.Fields(48, 128, 4, 32),
                                          x.Fields(16, 32, 1, 32, Times<16>)));
}

Value Q6K(const Blocks& x) {
  return x.Scale(x.builder().Add(x.Fields(0, 128, 4, 64, Minus<32>),
                                 x.Fields(128, 64, 2, 32, Times<16>)),
                 x.Bytes(192, 16, Signed), 208);
}

Value Iq4Xs(const Blocks& x) {
  return x.Scale(x.Fields(8, 128, 4, 16, NonLinear),
                 x.builder().Add(x.Fields(4, 4, 4, 1, Minus<32>),
                                 x.Fields(2, 2, 2, 1, Times<16>)),
                 0);
}

// A byte is a fraction of 256, whose digits in base 3 are the levels.
Value Tq1(const Blocks& x) {
  Values planes;
  const auto read = [&](int offset, int count, int digits) {
    for (int digit = 0, power = 1; digit < digits; ++digit, power *= 3) {
      planes.push_back(x.Bytes(offset, count, [power](int byte) {
        return ((byte * power % 256 * 3) >> 8) - 1;
      }));
    }
  };
  read(0, 32, 5);
  read(32, 16, 5);
  read(48, 4, 4);
  return x.Scale(Concat(x.builder(), planes, 1), x.Float(52));
}

Value MxFp4(const Blocks& x) {
  return x.Scale(x.Fields(1, 16, 4, 16, DoubledE2M1),
                 x.Bytes(0, 1, [](int v) { return std::ldexp(1, v - 128); }));
}

Value NvFp4(const Blocks& x) {
  const auto halved_e4m3 = [](int byte) {
    return byte == 127 ? 0 : SmallFloat(byte % 128, 3, 7) / 2;
  };
  return x.Scale(x.Fields(4, 32, 4, 8, DoubledE2M1),
                 x.Bytes(0, 4, halved_e4m3));
}

// An f16 scale, then the levels.
template <int kBytes, int kBits, int kRun, double (*kMeaning)(int)>
Value Symmetric(const Blocks& x) {
  return x.Scale(x.Fields(2, kBytes, kBits, kRun, kMeaning), x.Float(0));
}

double SignOfBit(int bit) { return 2 * bit - 1; }

// An f16 scale and an f16 minimum come before the levels.
Value Affine(const Blocks& x, Value levels) {
  return x.builder().Add(x.Scale(levels, x.Float(0)), x.Float(2));
}

Value Q41(const Blocks& x) { return Affine(x, x.Fields(4, 16, 4, 16)); }
Value Q51(const Blocks& x) { return Affine(x, FiveBitLevels(x, 4, Itself)); }

Value Q50(const Blocks& x) {
  return x.Scale(FiveBitLevels(x, 2, Minus<16>), x.Float(0));
}

Value Q81(const Blocks& x) {
  return x.Scale(x.Bytes(4, 32, Signed), x.Float(0));
}

Value Q8K(const Blocks& x) {
  return x.Scale(x.Bytes(4, 256, Signed), x.Float(0, DType::kF32));
}

Value Tq2(const Blocks& x) {
  return x.Scale(x.Fields(0, 64, 2, 32, Minus<1>), x.Float(64));
}

struct Format {
  const char* name;
  int64_t elements;  // In one block.
  int64_t bytes;
  Value (*decode)(const Blocks&);
};

constexpr auto kFormats = std::to_array<Format>({
    {"gguf:iq4_nl", 32, 18, Symmetric<16, 4, 16, NonLinear>},
    {"gguf:iq4_xs", 256, 136, Iq4Xs},
    {"gguf:mxfp4", 32, 17, MxFp4},
    {"gguf:nvfp4", 64, 36, NvFp4},
    {"gguf:q1_0", 128, 18, Symmetric<16, 1, 1, SignOfBit>},
    {"gguf:q2_0", 64, 18, Symmetric<16, 2, 1, Minus<1>>},
    {"gguf:q2_k", 256, 84, Q2K},
    {"gguf:q3_k", 256, 110, Q3K},
    {"gguf:q4_0", 32, 18, Symmetric<16, 4, 16, Minus<8>>},
    {"gguf:q4_1", 32, 20, Q41},
    {"gguf:q4_k", 256, 144, Q4K},
    {"gguf:q5_0", 32, 22, Q50},
    {"gguf:q5_1", 32, 24, Q51},
    {"gguf:q5_k", 256, 176, Q5K},
    {"gguf:q6_k", 256, 210, Q6K},
    {"gguf:q8_0", 32, 34, Symmetric<32, 8, 32, Signed>},
    {"gguf:q8_1", 32, 36, Q81},
    {"gguf:q8_k", 256, 292, Q8K},
    {"gguf:tq1_0", 256, 54, Tq1},
    {"gguf:tq2_0", 256, 66, Tq2},
});

}  // namespace

Value DecodeGgufBlocks(Builder& b, Value bytes, const std::string& format,
                       const Shape& shape) {
  const auto* found = std::ranges::find_if(
      kFormats, [&](const Format& entry) { return format == entry.name; });
  if (found == kFormats.end())
    return b.Fail(Unsupported("format \"", format, "\" is not supported"));
  const absl::StatusOr<int64_t> count = CheckedElementCount(shape);
  if (!count.ok()) return b.Fail(count.status());
  if (shape.empty() || shape.back() % found->elements != 0) {
    return b.Fail(Invalid("shape ", ToString(shape),
                          " must end in a multiple of ", found->elements));
  }
  if (b.dtype(bytes) != DType::kU8 || b.rank(bytes) != 1)
    b.Fail(Invalid("expected a u8 vector, not ", ToString(b.type(bytes))));
  const Blocks blocks(
      b, b.Reshape(bytes, {*count / found->elements, found->bytes}));
  return b.status().ok() ? b.Reshape(found->decode(blocks), ToDims(shape))
                         : Value{};
}

}  // namespace inferry::onnx_import
