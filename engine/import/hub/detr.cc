#include "engine/import/hub/detr.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <string>
#include <vector>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/import/hub/resnet.h"
#include "engine/tensor/convert.h"

namespace inferry {
namespace {

constexpr int64_t kDefaultLayers = 6;
constexpr int64_t kDefaultHeads = 8;
constexpr int64_t kFullStride = 32;
constexpr double kPositionTemperature = 10000;
constexpr double kPositionEpsilon = 1e-6;

std::string BackbonePrefix(const Layers& layers) {
  const std::string newer = "model.backbone.model.";
  const bool is_newer = layers.Has(newer + "conv1") ||
                        layers.Has(newer + "embedder.embedder.convolution");
  return is_newer ? newer : "model.backbone.conv_encoder.model.";
}

Value Backbone(Layers& layers, const Json& config, Value pixels) {
  const Json nested = config["backbone_config"];
  const std::string type = nested["model_type"].String(
      config["use_timm_backbone"].Bool(nested.is_null()) ? "timm_backbone"
                                                         : "resnet");
  const std::string prefix = BackbonePrefix(layers);
  if (type == "resnet")
    return ResNetTrunk(layers, nested, /*is_backbone=*/true, prefix, pixels);
  const int64_t stride = nested["output_stride"].Int(
      config["backbone_kwargs"]["output_stride"].Int(
          config["dilation"].Bool(false) ? kFullStride / 2 : kFullStride));
  if (type != "timm_backbone" ||
      (stride != kFullStride && stride != kFullStride / 2)) {
    return layers.builder().Fail(
        Unsupported("the backbone \"", type, "\" with output_stride ", stride,
                    " is not supported; a ResNet with 16 or 32 is. Export the "
                    "model to ONNX"));
  }
  return TimmResNetTrunk(
      layers, nested["backbone"].String(config["backbone"].String("resnet50")),
      stride != kFullStride, prefix, pixels);
}

// 1 where the cells of `map` lie on the picture, as f32[N, h, w, 1].
Value MaskOfMap(Builder& b, Value pixel_mask, Value map) {
  const Value pixels =
      Unsqueeze(b, b.Cast(b.Cast(pixel_mask, DType::kBool), DType::kF32), {3});
  return b.Emit(
      op::Resize{.dims = {b.dim(map, 0), b.dim(map, 1), b.dim(map, 2), 1}},
      {pixels});
}

// Alternating sines and cosines of each cell's place in the picture along
// `axis`.
Value SinePositions(Builder& b, Value mask, int axis, int64_t features) {
  std::vector<double> wavelengths(features);
  std::vector<double> is_sine(features);
  for (int64_t i = 0; i < features; ++i) {
    wavelengths[i] = std::pow(kPositionTemperature,
                              static_cast<double>(i - i % 2) / features);
    is_sine[i] = i % 2 == 0 ? 1 : 0;
  }
  const Value length = b.Add(Reduce(b, ReduceKind::kSum, mask, {axis}),
                             b.Scalar(DType::kF32, kPositionEpsilon));
  const Value place =
      b.Mul(b.Div(b.Emit(op::CumulativeSum{axis}, {mask}), length),
            b.Scalar(DType::kF32, 2 * std::numbers::pi));
  const Value angle = b.Div(
      place, b.Constant(MakeTensor(DType::kF32, {features}, wavelengths)));
  return b.Select(b.Constant(MakeTensor(DType::kBool, {features}, is_sine)),
                  b.Apply(UnaryKind::kSin, angle),
                  b.Apply(UnaryKind::kCos, angle));
}

Value ToSequence(Builder& b, Value map) {
  return b.Reshape(
      map, {b.dim(map, 0), b.dim(map, 1) * b.dim(map, 2), b.dim(map, 3)});
}

// What attention reads. Positions join the queries and keys, not the values.
struct Sequence {
  Value tokens;
  Value positions;
  Value padding;  // Added to the scores, if it is valid.
};

class Transformer {
 public:
  Transformer(Layers& layers, const Json& config, int64_t width)
      : layers_(layers),
        b_(layers.builder()),
        config_(config),
        width_(width),
        activation_(config["activation_function"].String("relu")) {}

  Sequence Encode(Sequence picture) {
    const char* heads = "encoder_attention_heads";
    const int64_t count = config_["encoder_layers"].Int(kDefaultLayers);
    for (int64_t i = 0; i < count && layers_.ok(); ++i) {
      const std::string name = absl::StrCat("model.encoder.layers.", i, ".");
      picture.tokens = Attend(picture, picture, name + "self_attn", heads);
      picture.tokens = FeedForward(picture.tokens, name);
    }
    return picture;
  }

  Value Decode(const Sequence& picture) {
    const char* heads = "decoder_attention_heads";
    const int64_t count = config_["decoder_layers"].Int(kDefaultLayers);
    Sequence queries = {.positions =
                            layers_.Weight("model.query_position_embeddings")};
    queries.tokens = Expand(
        b_, b_.Scalar(DType::kF32, 0),
        {b_.dim(picture.tokens, 0), b_.dim(queries.positions, 0), width_});
    for (int64_t i = 0; i < count && layers_.ok(); ++i) {
      const std::string name = absl::StrCat("model.decoder.layers.", i, ".");
      queries.tokens = Attend(queries, queries, name + "self_attn", heads);
      queries.tokens = Attend(queries, picture, name + "encoder_attn", heads);
      queries.tokens = FeedForward(queries.tokens, name);
    }
    return layers_.LayerNorm(queries.tokens, "model.decoder.layernorm");
  }

 private:
  // With the residual and the layer norm after it.
  Value Attend(const Sequence& from, const Sequence& to,
               const std::string& name, const char* heads_key) {
    const Value joined = layers_.Attend(
        {layers_.Linear(b_.Add(from.tokens, from.positions), name + ".q_proj"),
         layers_.Linear(b_.Add(to.tokens, to.positions), name + ".k_proj"),
         layers_.Linear(to.tokens, name + ".v_proj"), to.padding},
        name, config_[heads_key].Int(kDefaultHeads), heads_key);
    const Value update = layers_.Linear(
        joined, layers_.Either(name + ".out_proj", name + ".o_proj"));
    return layers_.LayerNorm(b_.Add(update, from.tokens), name + "_layer_norm");
  }

  Value FeedForward(Value x, const std::string& name) {
    const Value hidden = layers_.Activate(
        layers_.Linear(x, layers_.Either(name + "fc1", name + "mlp.fc1")),
        activation_);
    const Value update =
        layers_.Linear(hidden, layers_.Either(name + "fc2", name + "mlp.fc2"));
    return layers_.LayerNorm(b_.Add(update, x), name + "final_layer_norm");
  }

  Layers& layers_;
  Builder& b_;
  const Json& config_;
  int64_t width_;
  std::string activation_;
};

Sequence PictureSequence(Builder& b, Value map, Value pixel_mask,
                         int64_t width) {
  b.SetName("model.position_embedding");
  const Value mask = MaskOfMap(b, pixel_mask, map);
  const Value positions = Concat(b,
                                 {SinePositions(b, mask, 1, width / 2),
                                  SinePositions(b, mask, 2, width / 2)},
                                 -1);
  const Value tokens = ToSequence(b, map);
  const Value is_padding = b.Sub(b.Scalar(DType::kF32, 1), mask);
  const Value padding = b.Mul(
      is_padding, b.Scalar(DType::kF32, std::numeric_limits<float>::lowest()));
  return {tokens, ToSequence(b, positions),
          b.Reshape(padding, {b.dim(tokens, 0), 1, 1, b.dim(tokens, 1)})};
}

Value PredictBoxes(Layers& layers, Value queries) {
  Value x = layers.Activate(layers.Linear(queries, "bbox_predictor.layers.0"),
                            "relu");
  x = layers.Activate(layers.Linear(x, "bbox_predictor.layers.1"), "relu");
  return layers.builder().Apply(UnaryKind::kSigmoid,
                                layers.Linear(x, "bbox_predictor.layers.2"));
}

}  // namespace

void BuildDetr(Layers& layers, const Json& config) {
  Builder& b = layers.builder();
  const std::string embedding =
      config["position_embedding_type"].String("sine");
  if (embedding != "sine") {
    b.Fail(Unsupported("position_embedding_type is \"", embedding,
                       "\"; only sine is supported"));
  }
  const Value pixels = PixelValuesInput(b, config["num_channels"].Int(3));
  const Value pixel_mask = b.Input(
      "pixel_mask",
      {DType::kI64, {b.dim(pixels, 0), b.dim(pixels, 2), b.dim(pixels, 3)}});
  const Value map =
      layers.Conv(Backbone(layers, config, pixels), "model.input_projection");
  const Dim width = b.dim(map, -1);
  if (!layers.ok()) return;

  Transformer transformer(layers, config, width.value());
  const Value queries = transformer.Decode(
      transformer.Encode(PictureSequence(b, map, pixel_mask, width.value())));
  b.Output("logits", layers.Linear(queries, "class_labels_classifier"));
  b.Output("pred_boxes", PredictBoxes(layers, queries));
}

}  // namespace inferry
