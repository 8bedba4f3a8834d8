#include "engine/import/hub/resnet.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "engine/base/status.h"
#include "engine/graph/compose.h"

namespace inferry {
namespace {

// A convolution and the batch norm after it.
struct Unit {
  std::string conv;
  std::string norm;
  int64_t stride = 1;
  int64_t dilation = 1;
};

Value ApplyUnit(Layers& layers, Value x, const Unit& unit) {
  return layers.BatchNorm(layers.Conv(x, unit.conv, unit.stride, unit.dilation),
                          unit.norm);
}

Value Stem(Layers& layers, Value pixels, const Unit& unit,
           const std::string& activation) {
  Builder& b = layers.builder();
  const Value x = layers.Activate(
      ApplyUnit(layers, ToChannelsLast(b, pixels), unit), activation);
  return b.Emit(op::Pool{op::Pool::kMax, SquareWindow(3, 2, 1)}, {x});
}

Value ResidualBlock(Layers& layers, Value input, const std::vector<Unit>& path,
                    const Unit& shortcut, const std::string& activation) {
  const bool projects = shortcut.stride != 1 || layers.Has(shortcut.conv);
  const Value residual = projects ? ApplyUnit(layers, input, shortcut) : input;
  Value x = input;
  for (const Unit& unit : path) {
    x = ApplyUnit(layers, x, unit);
    // transformers keeps ReLU here, whatever the config's activation.
    if (&unit != &path.back()) x = Relu(layers.builder(), x);
  }
  return layers.Activate(layers.builder().Add(x, residual), activation);
}

Unit TransformersUnit(const std::string& name, int64_t stride) {
  return {name + ".convolution", name + ".normalization", stride};
}

// The depths of the stages that are used: a backbone may stop before the last.
std::vector<int64_t> StageDepths(const Json& config, bool is_backbone) {
  std::vector<int64_t> depths;
  for (const Json& depth : config["depths"].Items())
    depths.push_back(depth.Int(0));
  if (depths.empty()) depths = {3, 4, 6, 3};
  if (!is_backbone) return depths;
  const std::vector<Json> features = config["out_features"].Items();
  const std::string last = features.empty() ? "" : features.back().String();
  size_t stages = 0;
  if (last == "stem" ||
      absl::SimpleAtoi(absl::StripPrefix(last, "stage"), &stages)) {
    depths.resize(std::min(stages, depths.size()));
  }
  return depths;
}

struct TimmResNet {
  const char* name;
  int units;  // In a block.
  std::array<int, 4> depths;
};

constexpr auto kTimmResNets = std::to_array<TimmResNet>({
    {"resnet18", 2, {2, 2, 2, 2}},
    {"resnet26", 3, {2, 2, 2, 2}},
    {"resnet34", 2, {3, 4, 6, 3}},
    {"resnet50", 3, {3, 4, 6, 3}},
    {"resnet101", 3, {3, 4, 23, 3}},
    {"resnet152", 3, {3, 8, 36, 3}},
});

// A block's first 3x3 has its stride, and in a stage's first block still the
// dilation of the stage before.
Value TimmBlock(Layers& layers, Value x, const std::string& name, int units,
                int64_t stride, int64_t first_dilation, int64_t dilation) {
  std::vector<Unit> path;
  for (int i = 1; i <= units; ++i) {
    const bool is_first_3x3 = i == units - 1;
    path.push_back(
        {absl::StrCat(name, "conv", i), absl::StrCat(name, "bn", i),
         is_first_3x3 ? stride : 1,
         is_first_3x3 ? first_dilation : (units == 2 ? dilation : 1)});
  }
  return ResidualBlock(layers, x, path,
                       {name + "downsample.0", name + "downsample.1", stride},
                       "relu");
}

}  // namespace

Value PixelValuesInput(Builder& b, int64_t channels) {
  return b.Input("pixel_values",
                 {DType::kF32,
                  {Dim::Symbol("batch"), channels, Dim::Symbol("height"),
                   Dim::Symbol("width")}});
}

Value ResNetTrunk(Layers& layers, const Json& config, bool is_backbone,
                  const std::string& prefix, Value pixels) {
  const std::string activation = config["hidden_act"].String("relu");
  const std::string layer_type = config["layer_type"].String("bottleneck");
  if (layer_type != "bottleneck" && layer_type != "basic") {
    return layers.builder().Fail(Invalid("layer_type is \"", layer_type,
                                         "\"; expected basic or bottleneck"));
  }
  const int units = layer_type == "basic" ? 2 : 3;
  const int strided =
      units == 2 || config["downsample_in_bottleneck"].Bool(false) ? 0 : 1;
  const bool first_stage_strides =
      config["downsample_in_first_stage"].Bool(false);
  const std::vector<int64_t> depths = StageDepths(config, is_backbone);

  Value x = Stem(layers, pixels,
                 TransformersUnit(prefix + "embedder.embedder", 2), activation);
  for (size_t stage = 0; stage < depths.size(); ++stage) {
    for (int64_t block = 0; block < depths[stage] && layers.ok(); ++block) {
      const std::string name =
          absl::StrCat(prefix, "encoder.stages.", stage, ".layers.", block);
      const int64_t stride =
          block == 0 && (stage > 0 || first_stage_strides) ? 2 : 1;
      std::vector<Unit> path(units);
      for (int i = 0; i < units; ++i) {
        path[i] = TransformersUnit(absl::StrCat(name, ".layer.", i),
                                   i == strided ? stride : 1);
      }
      x = ResidualBlock(layers, x, path,
                        TransformersUnit(name + ".shortcut", stride),
                        activation);
    }
  }
  return x;
}

Value TimmResNetTrunk(Layers& layers, const std::string& architecture,
                      bool dilated, const std::string& prefix, Value pixels) {
  // After a dot comes the name of the training recipe.
  const auto* net = std::ranges::find(
      kTimmResNets, architecture.substr(0, architecture.find('.')),
      &TimmResNet::name);
  if (net == kTimmResNets.end()) {
    return layers.builder().Fail(
        Unsupported("the backbone \"", architecture,
                    "\" is not supported; resnet18, 26, 34, 50, 101 and 152 "
                    "are. Export the model to ONNX"));
  }
  Value x = Stem(layers, pixels, {prefix + "conv1", prefix + "bn1", 2}, "relu");
  for (int stage = 0; stage < std::ssize(net->depths); ++stage) {
    const int64_t dilation = dilated && stage == 3 ? 2 : 1;
    for (int block = 0; block < net->depths[stage]; ++block) {
      const int64_t stride = block == 0 && stage > 0 && dilation == 1 ? 2 : 1;
      x = TimmBlock(layers, x,
                    absl::StrCat(prefix, "layer", stage + 1, ".", block, "."),
                    net->units, stride, block == 0 ? 1 : dilation, dilation);
    }
  }
  return x;
}

void BuildResNetClassifier(Layers& layers, const Json& config) {
  Builder& b = layers.builder();
  const Value pixels = PixelValuesInput(b, config["num_channels"].Int(3));
  const Value map =
      ResNetTrunk(layers, config, /*is_backbone=*/false, "resnet.", pixels);
  const Value pooled =
      Squeeze(b, Reduce(b, ReduceKind::kMean, map, {1, 2}), {1, 2});
  b.Output("logits", layers.Linear(pooled, "classifier.1"));
}

bool IsTimmResNet(const std::string& architecture) {
  return std::ranges::count(kTimmResNets, architecture, &TimmResNet::name) > 0;
}

void BuildTimmResNet(Layers& layers, const Json& config) {
  Builder& b = layers.builder();
  const std::string pool = config["global_pool"].String("avg");
  if (pool != "avg" || !config["model_args"].Keys().empty()) {
    b.Fail(
        Unsupported("model_args, and a global_pool other than avg, are not "
                    "supported; export the model to ONNX"));
    return;
  }
  const Value pixels =
      PixelValuesInput(b, b.dim(layers.Weight("conv1"), 1).value());
  const Value map = TimmResNetTrunk(layers, config["architecture"].String(),
                                    /*dilated=*/false, "", pixels);
  const Value features =
      Squeeze(b, Reduce(b, ReduceKind::kMean, map, {1, 2}), {1, 2});
  if (layers.Has("fc")) b.Output("logits", layers.Linear(features, "fc"));
  b.Output("features", features);
}

}  // namespace inferry
