// Operations that look up, axis by axis, where each output comes from.

#include <algorithm>
#include <cstring>
#include <numeric>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/movement/words.h"
#include "engine/backends/cpu/simd/levels.h"
#include "engine/backends/cpu/simd/simd.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/backends/index.h"
#include "engine/backends/reference/resize_taps.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// For each position on an axis of the output, one on the input's. Empty where
// the axis is unchanged.
using AxisMap = std::vector<int32_t>;
constexpr int32_t kFill = -1;

// One past the last axis that changes, and at least 1.
template <typename Map>
size_t ChangedRank(const std::vector<Map>& maps) {
  size_t rank = maps.size();
  while (rank > 1 && maps[rank - 1].empty()) --rank;
  return rank;
}

// Copies the runs of `length` words that map[0, count) names, to places `pitch`
// apart. A null `x` fills.
template <typename Word>
void CopyRuns(const int32_t* map, int64_t count, int64_t length, const Word* x,
              const Word* fill, Word* y, int64_t pitch) {
  for (int64_t i = 0; i < count; ++i, y += pitch) {
    if (x == nullptr || map[i] == kFill) {
      std::fill_n(y, length, *fill);
    } else if (length == 1) {
      *y = x[map[i]];
    } else {
      std::memcpy(y, x + map[i] * length, length * sizeof(Word));
    }
  }
}

// Calls body(row, first, count) for the stretches of [begin, end) within rows
// of `size`.
template <typename Body>
void ForEachStretch(int64_t begin, int64_t end, int64_t size, Body body) {
  while (begin < end) {
    const int64_t first = begin % size;
    const int64_t count = std::min(size - first, end - begin);
    body(begin / size, first, count);
    begin += count;
  }
}

struct Remap {
  // The input's row for a row of the output, or kFill.
  int64_t SourceRow(int64_t row) const {
    int64_t source = 0;
    int64_t stride = 1;
    for (size_t axis = maps.size() - 1; axis-- > 0;) {
      const int64_t position = row % output[axis];
      const int64_t at = maps[axis].empty() ? position : maps[axis][position];
      if (at == kFill) return kFill;
      source += at * stride;
      stride *= input[axis];
      row /= output[axis];
    }
    return source;
  }

  template <typename Word>
  absl::Status Run(const RunArgs& run) const {
    const size_t last = maps.size() - 1;
    const int64_t length = Product(output, last + 1, output.size());
    const int64_t pitch = std::max(run.outputs[0].pitch, length);
    const Word* x = run.inputs[0].host<Word>();
    const Word* fill = run.inputs.back().host<Word>();
    const auto copy = [&](int64_t row, int64_t first, int64_t count) {
      const int64_t source = SourceRow(row);
      CopyRuns(
          maps[last].data() + first, count, length,
          source == kFill ? nullptr : x + source * input[last] * length, fill,
          run.outputs[0].host<Word>() + (row * output[last] + first) * pitch,
          pitch);
    };
    return RunRanges(run, Product(output, 0, last + 1), length,
                     [&](int64_t begin, int64_t end) {
                       ForEachStretch(begin, end, output[last], copy);
                       return absl::OkStatus();
                     });
  }

  Shape input;
  Shape output;
  std::vector<AxisMap> maps;  // The last is not empty.
};

// The fill value, if the maps ask for one, is the run's last input.
Launch RemapLaunch(const TensorType& input, const TensorType& output,
                   std::vector<AxisMap> maps) {
  maps.resize(ChangedRank(maps));
  Remap remap{input.shape, output.shape, std::move(maps)};
  if (remap.maps.empty() || remap.maps.back().empty()) {
    // Nothing changes: copy the tensor as one run.
    const Shape whole = {1, ElementCount(output.shape)};
    remap = {whole, whole, {AxisMap{0}}};
  }
  size_t bytes = sizeof(remap);
  for (const AxisMap& map : remap.maps) bytes += map.size() * sizeof(map[0]);
  const auto method = WithWordOf(
      output.dtype, []<typename Word>(Word) { return &Remap::Run<Word>; });
  return {[remap = std::move(remap), method](const RunArgs& run) {
            return (remap.*method)(run);
          },
          bytes};
}

// Where `index` reads on an axis of `size`.
int64_t PaddedSource(PadMode mode, int64_t index, int64_t size) {
  if (index >= 0 && index < size) return index;
  if (mode == PadMode::kConstant) return kFill;
  if (mode == PadMode::kEdge) return index < 0 ? 0 : size - 1;
  const int64_t period =
      mode == PadMode::kWrap ? size : std::max<int64_t>(2 * size - 2, 1);
  const int64_t phase = (index % period + period) % period;
  return phase < size ? phase : period - phase;
}

struct Gather {
  template <typename Word>
  absl::Status Run(const RunArgs& run) const {
    const auto* indices = run.inputs[1].host<int64_t>();
    for (int64_t i = 0; i < index_count; ++i)
      RETURN_IF_ERROR(ResolveIndex(indices[i], size).status());
    const auto copy = [&](int64_t row, int64_t first, int64_t count) {
      const Word* x = run.inputs[0].host<Word>() + row * size * length;
      Word* y = run.outputs[0].host<Word>() + row * index_count * length;
      for (int64_t i = first; i < first + count; ++i) {
        const int64_t at = indices[i] < 0 ? indices[i] + size : indices[i];
        if (length == 1) {
          y[i] = x[at];
        } else {
          std::memcpy(y + i * length, x + at * length, length * sizeof(Word));
        }
      }
    };
    return RunRanges(run, rows * index_count, length,
                     [&](int64_t begin, int64_t end) {
                       ForEachStretch(begin, end, index_count, copy);
                       return absl::OkStatus();
                     });
  }

  // The data as three axes, the middle one indexed.
  int64_t rows;
  int64_t size;
  int64_t length;
  int64_t index_count;
};

// Those of a resize on u8.
struct ResizedLevels {
  Quantization input;
  Quantization output;
};

// Blends the input rows that make a row of the output, then resamples along it.
class Interpolator {
 public:
  Interpolator(Shape input, Shape output,
               const std::optional<ResizedLevels>& levels)
      : levels_(levels),
        input_(std::move(input)),
        output_(std::move(output)),
        strides_(StridesOf(input_)) {}

  // Call it once. `taps` is empty for an unchanged axis, and not for all of
  // them.
  absl::Status SetTaps(const std::vector<reference::ResizeTaps>& taps) {
    terms_.resize(ChangedRank(taps));
    Pacer pacer;
    for (size_t axis = 0; axis < terms_.size(); ++axis) {
      const reference::ResizeTaps& own = taps[axis];
      Ragged<simd::Term>& terms = terms_[axis];
      terms.Reserve(own.size(), own.item_count());
      for (size_t i = 0; i < own.size(); ++i) {
        for (const auto& [index, weight] : own[i])
          terms.Add({index * strides_[axis], static_cast<float>(weight)});
        terms.EndList();
        RETURN_IF_ERROR(pacer.Spend(kTermWork * std::ssize(own[i])));
      }
      bytes_ += terms.bytes();
    }
    return absl::OkStatus();
  }

  size_t bytes() const { return bytes_; }

  absl::Status operator()(const RunArgs& run) const {
    const size_t last = terms_.size() - 1;
    const int64_t length = strides_[last];
    const int64_t row_size = output_[last] * length;
    const auto resample = [&](int64_t begin, int64_t end) -> absl::Status {
      const int64_t source_size = input_[last] * length;
      Pacer pacer;
      for (int64_t row = begin; row < end; ++row) {
        Terms sources = SourceRows(row);
        // With levels, the result and the source rows follow in f32.
        const int64_t widened =
            levels_ ? row_size + std::ssize(sources) * source_size : 0;
        ASSIGN_OR_RETURN(
            std::byte* const scratch,
            ThreadScratch((source_size + widened) * sizeof(float)));
        auto* const blended = reinterpret_cast<float*>(scratch);
        float* const result =
            levels_ ? blended + source_size
                    : run.outputs[0].host<float>() + row * row_size;
        const float* x = run.inputs[0].host<float>();
        if (levels_) {
          x = result + row_size;
          Widen(levels_->input, run.inputs[0].host<uint8_t>(), source_size,
                sources, result + row_size);
        }
        simd::WeightedSum(sources, x, blended, source_size);
        const int64_t piece = CeilDiv(kGrain, kTermWork + length);
        for (int64_t i = 0; i < output_[last]; i += piece) {
          const int64_t past = std::min(i + piece, output_[last]);
          simd::WeightedSums(terms_[last], i, past, blended, result, length);
          RETURN_IF_ERROR(pacer.Spend((past - i) * (kTermWork + length)));
        }
        if (levels_) {
          simd::Quantize(levels_->output, 1, row_size, {result},
                         {run.outputs[0].host<uint8_t>() + row * row_size});
        }
      }
      return absl::OkStatus();
    };
    return RunRanges(run, Product(output_, 0, last), row_size, resample);
  }

 private:
  using Terms = std::vector<simd::Term>;
  static constexpr int64_t kTermWork = 4;  // As a Pacer counts it.

  // Dequantizes the rows of `x` that `sources` name, and points those at them.
  static void Widen(const Quantization& levels, const uint8_t* x, int64_t size,
                    Terms& sources, float* rows) {
    for (int64_t i = 0; i < std::ssize(sources); ++i) {
      simd::Dequantize(levels, 1, size, {x + sources[i].offset},
                       {rows + i * size});
      sources[i].offset = i * size;
    }
  }

  Terms SourceRows(int64_t row) const {
    Terms rows = {{0, 1}};
    for (size_t axis = terms_.size() - 1; axis-- > 0; row /= output_[axis]) {
      const int64_t position = row % output_[axis];
      if (terms_[axis].empty()) {
        for (simd::Term& term : rows) term.offset += position * strides_[axis];
        continue;
      }
      Terms product;
      for (const simd::Term& a : terms_[axis][position]) {
        for (const simd::Term& b : rows)
          product.push_back({a.offset + b.offset, a.weight * b.weight});
      }
      rows = std::move(product);
    }
    return rows;
  }

  std::optional<ResizedLevels> levels_;
  Shape input_;
  Shape output_;
  Shape strides_;
  std::vector<Ragged<simd::Term>> terms_;  // By axis and position.
  size_t bytes_ = sizeof(Interpolator);
};

absl::StatusOr<Launch> ResizeLaunch(
    const op::Resize& op, const TensorType& input, const TensorType& output,
    const float* scales, const std::optional<ResizedLevels>& levels = {}) {
  std::vector<reference::ResizeTaps> taps(input.shape.size());
  bool changes = false;
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    const auto scale =
        scales == nullptr ? std::nullopt : std::optional(scales[axis]);
    // Levels are converted even if no axis changes.
    if (input.shape[axis] == output.shape[axis] && scale.value_or(1) == 1 &&
        (!levels || axis > 0)) {
      continue;
    }
    ASSIGN_OR_RETURN(taps[axis],
                     reference::TapsForAxis(op, input.shape[axis],
                                            output.shape[axis], scale));
    changes = true;
  }
  if (changes && op.interpolation != Interpolation::kNearest) {
    Interpolator interpolator(input.shape, output.shape, levels);
    RETURN_IF_ERROR(interpolator.SetTaps(taps));
    const size_t bytes = interpolator.bytes();
    return Launch{std::move(interpolator), bytes};
  }
  std::vector<AxisMap> maps(taps.size());
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    for (size_t i = 0; i < taps[axis].size(); ++i)
      maps[axis].push_back(taps[axis][i][0].index);
  }
  if (const size_t rank = maps.size();
      rank > 1 && maps[rank - 1].empty() && maps[rank - 2].empty()) {
    // So that a run is one line of the last axis, which may have a pitch.
    maps[rank - 2].resize(output.shape[rank - 2]);
    std::iota(maps[rank - 2].begin(), maps[rank - 2].end(), 0);
  }
  return RemapLaunch(input, output, std::move(maps));
}

const op::Resize& ResizeOf(const Op& op) {
  const auto* fused = std::get_if<op::OnLevels>(&op);
  return fused != nullptr ? std::get<op::Resize>(fused->inner)
                          : std::get<op::Resize>(op);
}

absl::StatusOr<Launch> BindResizeByRunTimeScales(const BindArgs& args) {
  return Launch{[op = std::get<op::Resize>(args.op), input = args.inputs[0],
                 output = args.outputs[0]](const RunArgs& run) -> absl::Status {
    ASSIGN_OR_RETURN(
        const Launch launch,
        ResizeLaunch(op, input, output, run.inputs[1].host<float>()));
    return launch.run(run);
  }};
}

}  // namespace

absl::StatusOr<Launch> BindPad(const BindArgs& args) {
  const auto& op = std::get<op::Pad>(args.op);
  const Shape& shape = args.inputs[0].shape;
  std::vector<AxisMap> maps(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t before = op.before[axis].value();
    const int64_t after = op.after[axis].value();
    if (before == 0 && after == 0) continue;
    // Cropping comes first, so that what is cut off is not reflected.
    const int64_t cut = std::max<int64_t>(-before, 0);
    const int64_t kept = shape[axis] - cut + std::min<int64_t>(after, 0);
    maps[axis].resize(args.outputs[0].shape[axis]);
    for (int64_t i = 0; i < std::ssize(maps[axis]); ++i) {
      const int64_t source = PaddedSource(op.mode, i - before - cut, kept);
      maps[axis][i] = source == kFill ? kFill : source + cut;
    }
  }
  return RemapLaunch(args.inputs[0], args.outputs[0], std::move(maps));
}

absl::StatusOr<Launch> BindGather(const BindArgs& args) {
  const int axis = std::get<op::Gather>(args.op).axis;
  const Shape& shape = args.inputs[0].shape;
  const Gather gather{Product(shape, 0, axis), shape[axis],
                      Product(shape, axis + 1, shape.size()),
                      ElementCount(args.inputs[1].shape)};
  const auto method =
      WithWordOf(args.outputs[0].dtype,
                 []<typename Word>(Word) { return &Gather::Run<Word>; });
  return Launch{
      [gather, method](const RunArgs& run) { return (gather.*method)(run); },
      sizeof(gather)};
}

Prepared PrepareResize(const Graph& graph, const Node& node) {
  const op::Resize& op = ResizeOf(node.op);
  const bool is_nearest = op.interpolation == Interpolation::kNearest;
  std::optional<ResizedLevels> levels;
  if (const auto* fused = node.as<op::OnLevels>()) {
    levels = {fused->inputs[0], fused->output};
    if (is_nearest || op.dims.empty() ||
        (node.inputs.size() > 1 && graph.constant(node.inputs[1]) == nullptr)) {
      return std::nullopt;
    }
  } else if (!is_nearest && !IsAllF32(graph, node)) {
    return std::nullopt;
  }
  std::vector<float> scales;
  if (node.inputs.size() > 1) {
    const Tensor* constant = graph.constant(node.inputs[1]);
    if (constant == nullptr) return Kernel{BindResizeByRunTimeScales};
    const std::span<const float> values = constant->values<float>();
    scales.assign(values.begin(), values.end());
  }
  const bool keeps_lines =
      op.dims.size() > 1 && op.dims.back().is_constant() &&
      op.dims.back() == graph.type(node.inputs[0]).dims.back() &&
      (scales.empty() || scales.back() == 1);
  return Kernel{.bind =
                    [scales, levels](const BindArgs& args) {
                      return ResizeLaunch(
                          ResizeOf(args.op), args.inputs[0], args.outputs[0],
                          scales.empty() ? nullptr : scales.data(), levels);
                    },
                .writes_pitched = is_nearest && keeps_lines};
}

}  // namespace inferry::cpu
