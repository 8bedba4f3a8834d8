#include "engine/import/hub/relative_positions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>
#include <vector>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/tensor/convert.h"

namespace inferry {

// Each direction has 16 buckets: one for each distance under 8, and then two
// for each doubling.
Value BiasByDistance(Builder& b, Value by_bucket) {
  constexpr int64_t kFarthest = 128;
  constexpr int64_t kExact = 8;
  constexpr int64_t kEachWay = 16;
  std::vector<int64_t> buckets;
  for (int64_t distance = -kFarthest; distance <= kFarthest; ++distance) {
    const int64_t size = std::abs(distance);
    const auto steps = static_cast<int64_t>(
        std::bit_width<uint64_t>(size * size / (kExact * kExact)));
    buckets.push_back(
        (distance > 0 ? kEachWay : 0) +
        (size < kExact ? size : std::min(kExact + steps - 1, kEachWay - 1)));
  }
  const Value indices =
      b.Constant(MakeTensor(DType::kI64, {std::ssize(buckets)}, buckets));
  return b.Transpose(Gather(b, by_bucket, indices, 0), {1, 0});
}

absl::StatusOr<RotaryLayer> RotaryLayerOf(const Json& config, int64_t layer) {
  const int64_t period = config["global_attn_every_n_layers"].Int(3);
  const std::vector<Json> types = config["layer_types"].Items();
  if (types.empty() ? period < 1 : layer >= std::ssize(types))
    return Invalid("global_attn_every_n_layers or layer_types gives layer ",
                   layer, " no type");
  std::string type =
      types.empty() ? "sliding_attention" : types[layer].String();
  if (types.empty() && layer % period == 0) type = "full_attention";
  const bool is_full = type == "full_attention";
  if (!is_full && type != "sliding_attention")
    return Unsupported("the layer type \"", type, "\" is not supported");
  const Json rope = config["rope_parameters"][type];
  if (!config["rope_scaling"].is_null() ||
      rope["rope_type"].String(rope["type"].String("default")) != "default" ||
      (rope.is_null() && !config["rope_parameters"]["rope_theta"].is_null()))
    return Unsupported(
        "rope_scaling, a rope_type other than default, and rope_parameters "
        "that are not by layer type are not supported");
  const double global = config["global_rope_theta"].Number(160000);
  // Where this is stated as null, the global base holds for all layers.
  const bool has_local =
      std::ranges::count(config.Keys(), "local_rope_theta") > 0;
  const double local =
      config["local_rope_theta"].Number(has_local ? global : 10000);
  return RotaryLayer{
      is_full ? kMaxElements : config["local_attention"].Int(128) / 2,
      rope["rope_theta"].Number(is_full ? global : local)};
}

Value Rotate(Builder& b, Value x, Value positions, int64_t heads, double base) {
  const Dim tokens = b.dim(x, 0);
  const int64_t width = b.dim(x, 1).value();
  if (!b.status().ok()) return {};
  if (width % (2 * heads) != 0)
    return b.Fail(Invalid("a head's size must be even, to be rotated"));
  const int64_t half = width / heads / 2;
  // Rounded to f32 where PyTorch does, since a position multiplies the error.
  std::vector<float> rates(half);
  for (int64_t i = 0; i < half; ++i)
    rates[i] = 1 / static_cast<float>(std::pow(
                       base, static_cast<float>(i) / static_cast<float>(half)));
  const Value angles =
      b.Mul(b.Reshape(b.Cast(positions, DType::kF32), {tokens, 1, 1, 1}),
            b.Constant(MakeTensor(DType::kF32, {1, 1, 1, half}, rates)));
  const Value signs =
      b.Constant(MakeTensor<float>(DType::kF32, {1, 1, 2, 1}, {-1, 1}));
  const Value halves = b.Reshape(x, {tokens, heads, 2, half});
  const Value turned =
      b.Add(b.Mul(halves, b.Apply(UnaryKind::kCos, angles)),
            b.Mul(SliceAxis(b, halves, 2, 1, 2, -1),
                  b.Mul(b.Apply(UnaryKind::kSin, angles), signs)));
  return b.Reshape(turned, {tokens, width});
}

}  // namespace inferry
