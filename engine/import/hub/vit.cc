#include "engine/import/hub/vit.h"

#include <string>
#include <vector>

#include "engine/base/status.h"
#include "engine/graph/compose.h"

namespace inferry {
namespace {

constexpr int64_t kDefaultSide = 224;
constexpr int64_t kDefaultLayers = 12;
constexpr int64_t kDefaultHeads = 12;
constexpr double kDefaultEpsilon = 1e-12;

Value Pixels(Builder& b, const Json& config) {
  // One number, or a height and a width.
  const std::vector<Json> sides = config["image_size"].Items();
  const int64_t height = sides.empty() ? kDefaultSide : sides.front().Int(0);
  const int64_t width = sides.empty() ? kDefaultSide : sides.back().Int(0);
  const int64_t channels = config["num_channels"].Int(3);
  if (!CheckedElementCount({channels, height, width}).ok()) {
    return b.Fail(Invalid("image_size and num_channels make ", channels, "x",
                          height, "x", width, ", which no picture can be"));
  }
  return b.Input(
      "pixel_values",
      {DType::kF32, {Dim::Symbol("batch"), channels, height, width}});
}

// The class token, then one for each patch.
Value Embed(Layers& layers, Value pixels) {
  Builder& b = layers.builder();
  const std::string name = "vit.embeddings.patch_embeddings.projection";
  const Value filters = layers.Weight(name);
  const Shape patch = {b.dim(filters, 2).value(), b.dim(filters, 3).value()};
  if (!layers.ok()) return {};
  const Value map = Convolve(
      b, ToChannelsLast(b, pixels), ToChannelsLast(b, filters),
      layers.Weight(name, "bias"), {patch, patch, {1, 1}, {0, 0}, {0, 0}});
  const Dim batch = b.dim(map, 0);
  const Dim width = b.dim(map, 3);
  const Value first = Expand(b, layers.Weight("vit.embeddings", "cls_token"),
                             {batch, 1, width});
  const Value tokens = Concat(
      b, {first, b.Reshape(map, {batch, b.dim(map, 1) * b.dim(map, 2), width})},
      1);
  const Value positions =
      layers.Weight("vit.embeddings", "position_embeddings");
  if (layers.ok() && b.dim(positions, 1) != b.dim(tokens, 1)) {
    return b.Fail(Invalid("image_size makes ", b.dim(tokens, 1).value(),
                          " tokens, but position_embeddings has ",
                          b.dim(positions, 1).value()));
  }
  return b.Add(tokens, positions);
}

}  // namespace

void BuildVitClassifier(Layers& layers, const Json& config) {
  Builder& b = layers.builder();
  const int64_t count = config["num_hidden_layers"].Int(kDefaultLayers);
  const int64_t heads = config["num_attention_heads"].Int(kDefaultHeads);
  const double epsilon = config["layer_norm_eps"].Number(kDefaultEpsilon);
  const std::string activation = config["hidden_act"].String("gelu");
  Value x = Embed(layers, Pixels(b, config));
  for (int64_t i = 0; i < count && layers.ok(); ++i) {
    const std::string name = absl::StrCat("vit.encoder.layer.", i, ".");
    const Value normal =
        layers.LayerNorm(x, name + "layernorm_before", epsilon);
    x = b.Add(layers.VitAttention(normal, name + "attention", heads), x);
    // Only the class token reaches the head.
    if (i + 1 == count) x = SliceAxis(b, x, 1, 0, 1);
    const Value hidden = layers.Activate(
        layers.Linear(layers.LayerNorm(x, name + "layernorm_after", epsilon),
                      name + "intermediate.dense"),
        activation);
    x = b.Add(layers.Linear(hidden, name + "output.dense"), x);
  }
  const Value token = Squeeze(b, SliceAxis(b, x, 1, 0, 1), {1});
  b.Output("logits",
           layers.Linear(layers.LayerNorm(token, "vit.layernorm", epsilon),
                         "classifier"));
}

}  // namespace inferry
