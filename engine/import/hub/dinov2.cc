#include "engine/import/hub/dinov2.h"

#include <cmath>
#include <string>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/import/hub/resnet.h"

namespace inferry {
namespace {

constexpr int64_t kDefaultLayers = 12;
constexpr int64_t kDefaultHeads = 12;
constexpr double kDefaultEpsilon = 1e-6;

// The class token, then one for each patch. The positions were learnt on a
// square grid, and are resized to the picture's.
Value EmbedPatches(Layers& layers, Value pixels) {
  Builder& b = layers.builder();
  const std::string name = "embeddings.patch_embeddings.projection";
  const Value filters = layers.Weight(name);
  const Value positions = layers.Weight("embeddings", "position_embeddings");
  const Shape patch = {b.dim(filters, 2).value(), b.dim(filters, 3).value()};
  const int64_t learnt = b.dim(positions, 1).value() - 1;
  if (!layers.ok()) return {};
  const auto side = std::lround(std::sqrt(std::max<int64_t>(learnt, 0)));
  if (side == 0 || side * side != learnt)
    return b.Fail(Invalid("position_embeddings has ", learnt,
                          " patches, which make no square"));
  const Value map = Convolve(
      b, ToChannelsLast(b, pixels), ToChannelsLast(b, filters),
      layers.Weight(name, "bias"), {patch, patch, {1, 1}, {0, 0}, {0, 0}});
  const Dim batch = b.dim(map, 0);
  const Dim width = b.dim(map, 3);
  const Value grid =
      b.Emit(op::Resize{.dims = {1, b.dim(map, 1), b.dim(map, 2), width},
                        .interpolation = Interpolation::kCubic,
                        .coordinates = op::Resize::kHalfPixel},
             {b.Reshape(SliceAxis(b, positions, 1, 1, learnt),
                        {1, side, side, width})});
  const Value first = b.Add(layers.Weight("embeddings", "cls_token"),
                            SliceAxis(b, positions, 1, 0, 1));
  return Concat(b,
                {Expand(b, first, {batch, 1, width}),
                 b.Reshape(b.Add(map, grid),
                           {batch, b.dim(map, 1) * b.dim(map, 2), width})},
                1);
}

Value FeedForward(Layers& layers, Value x, const std::string& name,
                  const Json& config) {
  if (!config["use_swiglu_ffn"].Bool(false)) {
    return layers.Linear(layers.Activate(layers.Linear(x, name + "fc1"),
                                         config["hidden_act"].String("gelu")),
                         name + "fc2");
  }
  const Value gate = layers.Activate(
      layers.PartOfLinear(x, name + "weights_in", 0, 2), "silu");
  return layers.Linear(
      layers.builder().Mul(gate,
                           layers.PartOfLinear(x, name + "weights_in", 1, 2)),
      name + "weights_out");
}

}  // namespace

void BuildDinov2(Layers& layers, const Json& config) {
  Builder& b = layers.builder();
  const int64_t count = config["num_hidden_layers"].Int(kDefaultLayers);
  const int64_t heads = config["num_attention_heads"].Int(kDefaultHeads);
  const double epsilon = config["layer_norm_eps"].Number(kDefaultEpsilon);
  Value x =
      EmbedPatches(layers, PixelValuesInput(b, config["num_channels"].Int(3)));
  for (int64_t i = 0; i < count && layers.ok(); ++i) {
    const std::string name = absl::StrCat("encoder.layer.", i, ".");
    const auto add_scaled = [&](Value change, const char* scale) {
      x = b.Add(b.Mul(change, layers.Weight(name + scale, "lambda1")), x);
    };
    const Value normal = layers.LayerNorm(x, name + "norm1", epsilon);
    add_scaled(layers.VitAttention(normal, name + "attention", heads),
               "layer_scale1");
    // Only the class token is given out.
    if (i + 1 == count) x = SliceAxis(b, x, 1, 0, 1);
    add_scaled(FeedForward(layers, layers.LayerNorm(x, name + "norm2", epsilon),
                           name + "mlp.", config),
               "layer_scale2");
  }
  b.Output("pooler_output",
           layers.LayerNorm(Squeeze(b, SliceAxis(b, x, 1, 0, 1), {1}),
                            "layernorm", epsilon));
}

}  // namespace inferry
