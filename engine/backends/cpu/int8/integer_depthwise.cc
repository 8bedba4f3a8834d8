// A depthwise IntegerConv. Each task widens its stretch of the input to f32,
// which holds the sums exactly and takes one instruction for each tap where
// integers take two.
//
// With few channels, a bundle of neighbouring pixels fills the vectors. For a
// stride, the copy then keeps each phase of the stride in a plane of its own,
// so that the pixels of a bundle are neighbours there too.

#include <algorithm>
#include <memory>
#include <numeric>

#include "engine/backends/cpu/int8/filters.h"
#include "engine/backends/cpu/int8/kernels.h"
#include "engine/backends/cpu/int8/output_stage.h"
#include "engine/backends/cpu/int8/padded_map.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

using enum op::IntegerConv::Operand;

constexpr int64_t kLargestExactSum = 1 << 24;
// Outputs, for a task whose copy should stay in cache.
constexpr int64_t kMinTaskSize = 6 << 10;
constexpr int64_t kMaxTaskSize = 32 << 10;

struct Layer {
  int64_t channels;
  int64_t lanes;
  int64_t bundle;  // The most pixels in one.
  std::vector<float>
      weights;  // [taps, bundle, channels], and a vector to spare.
  ConvTail tail;
};

// One layer at one size. Immutable and thread-safe.
class Depthwise {
 public:
  static absl::StatusOr<Launch> Bind(const std::shared_ptr<const Layer>& layer,
                                     const BindArgs& args) {
    const Window& window = std::get<op::IntegerConv>(args.op).conv.window;
    const Shape& output = args.outputs[0].shape;
    const int64_t bundle =
        window.rank() == 0 ? 1 : std::gcd(layer->bundle, output[window.rank()]);
    const int64_t phases = bundle > 1 ? window.strides.back() : 1;
    ASSIGN_OR_RETURN(
        PaddedMap map,
        PaddedMap::Of(window, args.inputs[kInput].shape, output, phases));
    const size_t bytes =
        sizeof(Depthwise) + map.taps().size() * sizeof(int64_t);
    return Launch{Depthwise(layer, std::move(map), bundle, phases), bytes};
  }

  absl::Status operator()(const RunArgs& run) const {
    const int64_t rows = map_.outputs() / bundle_;
    const int64_t size = map_.outputs() * layer_->channels;
    const int64_t threads =
        std::clamp<int64_t>(size / kMinTaskSize, 1, run.team.width());
    const int64_t tiles = CeilDiv(rows, simd::kLevelTileRows);
    const int64_t tasks =
        std::min(CeilDiv(size, kMaxTaskSize * threads) * threads, tiles);
    return RunProductTasks(run, tasks, [&](int64_t task) {
      const Range part = PartOf(tiles, tasks, task);
      return RunBlock(run, {part.begin * simd::kLevelTileRows,
                            std::min(part.end * simd::kLevelTileRows, rows)});
    });
  }

 private:
  Depthwise(std::shared_ptr<const Layer> layer, PaddedMap map, int64_t bundle,
            int64_t phases)
      : layer_(std::move(layer)),
        map_(std::move(map)),
        bundle_(bundle),
        phases_(phases) {}

  // Where a pixel of the copy lies, when each plane holds `plane` floats.
  int64_t PlaceOf(int64_t pixel, int64_t plane) const {
    if (phases_ == 1) return pixel * layer_->channels;
    const auto at = static_cast<uint32_t>(pixel);
    const auto phases = static_cast<uint32_t>(phases_);
    return at % phases * plane + at / phases * layer_->channels;
  }

  void Widen(const RunArgs& run, Range covered, int64_t plane,
             float* copy) const {
    const int64_t channels = layer_->channels;
    const simd::Levels x = LevelsOf(run.inputs[kInput], channels);
    const Quantization steps = {.zero =
                                    *run.inputs[kInputZero].host<uint8_t>()};
    const int64_t stride = x.stride * phases_;
    map_.ForEachStretch(covered, [&](int64_t at, int64_t source,
                                     int64_t count) {
      for (int64_t phase = 0; phase < std::min(phases_, count); ++phase) {
        const int64_t pixels =
            phases_ == 1 ? count : CeilDiv(count - phase, phases_);
        float* to = copy + PlaceOf(at + phase, plane);
        if (source == PaddedMap::kPadding) {
          std::fill_n(to, pixels * channels, 0);
        } else if (stride == channels) {
          simd::Dequantize(steps, 1, pixels * channels, {x.row(source)}, {to});
        } else {
          simd::Dequantize(steps, pixels, channels,
                           {x.row(source + phase), stride}, {to, channels});
        }
      }
    });
  }

  // Makes `output` treat a bundle as one pixel. `space` holds two of its rows.
  void Bundle(simd::OutputColumns& output, float* space) const {
    output.columns *= bundle_;
    output.out.stride *= bundle_;
    output.residual.stride *= bundle_;
    if (!layer_->tail.is_scaled()) return;
    for (const float** vector : {&output.scales, &output.bias}) {
      const float* const single = std::exchange(*vector, space);
      for (int64_t i = 0; i < bundle_; ++i)
        space = std::copy_n(single, layer_->channels, space);
    }
  }

  // `rows` counts bundles.
  absl::Status RunBlock(const RunArgs& run, Range rows) const {
    const Layer& layer = *layer_;
    const int64_t columns = bundle_ * layer.channels;
    const Range covered =
        map_.Covered({rows.begin * bundle_, rows.end * bundle_});
    const int64_t plane = CeilDiv(covered.size(), phases_) * layer.channels;
    const std::vector<int64_t>& taps = map_.taps();
    const size_t taps_at = AlignUp(rows.size() * sizeof(float*));
    const size_t vectors_at = taps_at + AlignUp(taps.size() * sizeof(int32_t));
    const size_t tail_at = vectors_at + AlignUp(2 * columns * sizeof(float));
    const size_t copy_at =
        tail_at + AlignUp(layer.tail.ScratchBytes(rows.size() * columns));
    ASSIGN_OR_RETURN(std::byte* const scratch,
                     ThreadScratch(copy_at + (phases_ * plane + layer.lanes) *
                                                 sizeof(float)));

    auto* const copy = reinterpret_cast<float*>(scratch + copy_at);
    Widen(run, covered, plane, copy);
    const std::span windows(reinterpret_cast<const float**>(scratch),
                            rows.size());
    map_.Locate<float>(rows.begin * bundle_, bundle_, covered.begin, phases_,
                       copy, layer.channels, windows);
    const std::span offsets(reinterpret_cast<int32_t*>(scratch + taps_at),
                            taps.size());
    for (size_t i = 0; i < taps.size(); ++i)
      offsets[i] = static_cast<int32_t>(PlaceOf(taps[i], plane));

    simd::OutputColumns output = layer.tail.Locate(run, layer.channels);
    if (bundle_ > 1)
      Bundle(output, reinterpret_cast<float*>(scratch + vectors_at));
    const simd::DepthwiseSums sums = {
        windows,
        offsets,
        {layer.weights.data(), layer.bundle * layer.channels}};
    layer.tail.Run(
        output, rows, {0, columns}, scratch + tail_at,
        [&](const simd::OutputStage& stage, const simd::OutputColumns& all) {
          simd::ConvolveDepthwise(sums, stage, all);
        });
    return absl::OkStatus();
  }

  std::shared_ptr<const Layer> layer_;
  PaddedMap map_;
  int64_t bundle_;
  int64_t phases_;
};

}  // namespace

Prepared PrepareIntegerDepthwise(const Filters& filters, const ConvTail& tail) {
  const int64_t channels = filters.outputs;
  if (filters.LargestSum() > kLargestExactSum) {
    return std::nullopt;
  }
  const int64_t lanes = simd::LevelProductsInUse().lanes;
  const int64_t bundle =
      channels <= kMaxBundledChannels ? lanes / std::gcd(lanes, channels) : 1;
  std::vector<float> weights;
  for (int64_t tap = 0; tap < filters.taps; ++tap) {
    for (int64_t i = 0; i < bundle * channels; ++i)
      weights.push_back(filters.of(i % channels)[tap]);
  }
  weights.resize(weights.size() + lanes);
  const size_t bytes = weights.size() * sizeof(float);
  const auto layer = std::make_shared<const Layer>(
      Layer{channels, lanes, bundle, std::move(weights), tail});
  return Kernel{.bind =
                    [layer](const BindArgs& args) {
                      return Depthwise::Bind(layer, args);
                    },
                .weight_bytes = bytes,
                .reads_pitched = bundle == 1,
                .writes_pitched = bundle == 1};
}

}  // namespace inferry::cpu
