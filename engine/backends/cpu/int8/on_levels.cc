// Arithmetic, pools and means that read and write u8 levels.

#include <algorithm>
#include <vector>

#include "engine/backends/cpu/conv/window_rows.h"
#include "engine/backends/cpu/int8/kernels.h"
#include "engine/backends/cpu/int8/output_stage.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// The sum of more levels might not fit 32 bits.
constexpr int64_t kMaxTerms = 1 << 23;
// A task of a mean takes so many channels.
constexpr int64_t kMeanChannels = 256;

Prepared PrepareArithmetic(const Graph& graph, const Node& node,
                           BinaryKind kind) {
  const op::OnLevels& op = *node.as<op::OnLevels>();
  if (kind > BinaryKind::kMul) return std::nullopt;
  const bool multiplies = kind == BinaryKind::kMul;
  const auto operand = [&](const Quantization& levels, float gain) {
    return simd::LevelArithmetic::Operand{levels.dtype == DType::kF32,
                                          levels.zero, gain};
  };
  const auto gain = [&](double factor) {
    return static_cast<float>(factor / op.output.scale);
  };
  const double first = op.inputs[0].scale;
  const double second =
      op.inputs[1].scale * (kind == BinaryKind::kSub ? -1.0 : 1.0);
  const simd::LevelArithmetic arithmetic = {
      multiplies,
      operand(op.inputs[0], multiplies ? 1 : gain(first)),
      operand(op.inputs[1], gain(multiplies ? first * second : second)),
      static_cast<float>(simd::TiePush(op.output.ties)),
      StageTo(op.output, op.activation).last,
      op.output.zero};
  return ElementwiseKernel(graph, node, [arithmetic](const Block& block) {
    simd::Combine(arithmetic, block);
  });
}

// Is given windows, and how many taps each has with those in the padding.
using PoolBody = std::function<void(const simd::LevelWindows&, int64_t)>;

// Windows that have the same taps inside the map go together.
absl::Status PoolRow(const WindowRows& rows, int64_t index, simd::Levels x,
                     simd::Levels y, const PoolBody& body,
                     std::vector<int64_t>& offsets, Pacer& pacer) {
  const WindowAxis& axis = rows.axis();
  const int64_t pixel_work =
      rows.taps() * CeilDiv(rows.channels(), kProductsPerWork);
  const WindowRows::Row row = rows.At(index, x.stride);
  for (int64_t first = 0, count = 0; first < axis.output; first += count) {
    const Range taps = {axis.TapsBefore(first, 0),
                        axis.TapsBefore(first, axis.input)};
    count = 1;
    if (taps.size() == axis.size) {
      count =
          std::min((axis.input - axis.extent() + axis.before) / axis.stride + 1,
                   axis.output) -
          first;
    }
    offsets.clear();
    for (const simd::SourceRow& source : row.sources) {
      for (int64_t k = taps.begin; k < taps.end; ++k) {
        offsets.push_back(source.offset +
                          (axis.start(first) + k * axis.dilation) * x.stride);
      }
    }
    const int64_t padded_taps =
        row.padded_sources * axis.TapsBefore(first, axis.input + axis.after);
    const int64_t step = axis.stride * x.stride;
    RETURN_IF_ERROR(
        pacer.ForRanges(count, pixel_work, [&](int64_t begin, int64_t end) {
          body({x.data + row.start + begin * step, offsets, rows.channels(),
                end - begin, step,
                y.from(index * axis.output + first + begin, 0)},
               padded_taps);
        }));
  }
  return absl::OkStatus();
}

Launch PoolLaunch(const Window& window, const BindArgs& args,
                  const PoolBody& body) {
  return {[rows = WindowRows(window, args), body](const RunArgs& run) {
            const simd::Levels x = LevelsOf(run.inputs[0], rows.channels());
            const simd::Levels y = LevelsOf(run.outputs[0], rows.channels());
            return RunRanges(run, rows.count(), rows.cost() / 2,
                             [&](int64_t begin, int64_t end) {
                               std::vector<int64_t> offsets;
                               Pacer pacer;
                               for (int64_t i = begin; i < end; ++i)
                                 RETURN_IF_ERROR(PoolRow(rows, i, x, y, body,
                                                         offsets, pacer));
                               return absl::OkStatus();
                             });
          },
          sizeof(WindowRows)};
}

void Average(const op::OnLevels& op, const simd::LevelWindows& windows,
             int64_t divisor) {
  simd::SumLevels(windows, op.inputs[0].zero,
                  StageTo(op.output, op.activation,
                          op.inputs[0].scale / static_cast<double>(divisor)));
}

absl::StatusOr<Launch> BindAveragePool(const BindArgs& args) {
  const auto& op = std::get<op::OnLevels>(args.op);
  const auto& pool = std::get<op::Pool>(op.inner);
  const bool counts_padding = pool.kind == op::Pool::kAverageWithPadding;
  return PoolLaunch(
      pool.window, args,
      [op, counts_padding](const simd::LevelWindows& windows, int64_t taps) {
        Average(op, windows,
                counts_padding ? taps : std::ssize(windows.offsets));
      });
}

// Over neighbouring axes.
absl::StatusOr<Launch> BindMean(const BindArgs& args) {
  const auto& op = std::get<op::OnLevels>(args.op);
  const Axes& axes = std::get<op::Reduce>(op.inner).axes;
  const Shape& shape = args.inputs[0].shape;
  const int64_t outer = Product(shape, 0, axes.front());
  const int64_t channels = Product(shape, axes.back() + 1, shape.size());
  const int64_t terms = Product(shape, axes.front(), axes.back() + 1);
  if (terms > kMaxTerms)
    return Unsupported("a mean of more than ", kMaxTerms,
                       " levels is not supported");
  std::vector<int64_t> offsets(terms);
  for (int64_t i = 0; i < terms; ++i) offsets[i] = i * channels;
  const int64_t parts = CeilDiv(channels, kMeanChannels);
  const auto mean = [=](const RunArgs& run, int64_t task) {
    const int64_t first = task % parts * kMeanChannels;
    const int64_t row = task / parts * channels;
    Average(op,
            {.x = run.inputs[0].host<uint8_t>() + row * terms + first,
             .offsets = offsets,
             .channels = std::min(kMeanChannels, channels - first),
             .count = 1,
             .y = {run.outputs[0].host<uint8_t>() + row + first}},
            terms);
  };
  return Launch{
      [mean, tasks = outer * parts,
       size =
           terms * std::min(channels, kMeanChannels) / 4](const RunArgs& run) {
        return RunRanges(run, tasks, size, [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) mean(run, i);
          return absl::OkStatus();
        });
      },
      terms * sizeof(int64_t)};
}

}  // namespace

Prepared PrepareOnLevels(const Graph& graph, const Node& node) {
  const op::OnLevels& op = *node.as<op::OnLevels>();
  const auto is_known = [](const Quantization& levels) {
    return levels.dtype == DType::kU8 || levels.dtype == DType::kF32;
  };
  if (op.output.dtype != DType::kU8 ||
      !std::ranges::all_of(op.inputs, is_known) ||
      !simd::Clamp::Expresses(op.activation)) {
    return std::nullopt;
  }
  if (const auto* binary = std::get_if<op::Binary>(&op.inner))
    return PrepareArithmetic(graph, node, binary->kind);
  if (op.inputs[0].dtype != DType::kU8) return std::nullopt;
  if (const auto* pool = std::get_if<op::Pool>(&op.inner);
      pool != nullptr && pool->kind != op::Pool::kMax &&
      ElementCount(pool->window.size) <= kMaxTerms) {
    return Kernel{
        .bind = BindAveragePool, .reads_pitched = true, .writes_pitched = true};
  }
  if (const auto* mean = std::get_if<op::Reduce>(&op.inner);
      mean != nullptr && mean->kind == ReduceKind::kMean &&
      mean->axes.back() - mean->axes.front() + 1 == std::ssize(mean->axes)) {
    return Kernel{BindMean};
  }
  if (std::holds_alternative<op::Resize>(op.inner) && !op.activation)
    return PrepareResize(graph, node);
  return std::nullopt;
}

Prepared PrepareMaxPoolOfLevels(const Graph& graph, const Node& node) {
  if (!IsAll(DType::kU8, graph, node) ||
      node.as<op::Pool>()->kind != op::Pool::kMax)
    return std::nullopt;
  const auto bind = [](const BindArgs& args) -> absl::StatusOr<Launch> {
    return PoolLaunch(std::get<op::Pool>(args.op).window, args,
                      [](const simd::LevelWindows& windows, int64_t /*taps*/) {
                        simd::LargestLevels(windows);
                      });
  };
  return Kernel{.bind = bind, .reads_pitched = true, .writes_pitched = true};
}

}  // namespace inferry::cpu
