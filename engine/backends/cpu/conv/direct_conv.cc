// Convolutions and dense layers on oneDNN. A task convolves one slice of one
// map with one block of filters, then applies the fused tail while the sums are
// in cache. The tail is ours because oneDNN's cannot write into a block of a
// wider map, and its ReLU turns NaN into zero.

#include <algorithm>
#include <array>

#include "engine/backends/cpu/conv/conv_tiling.h"
#include "engine/backends/cpu/conv/packed_filters.h"
#include "engine/backends/cpu/conv/staged_input.h"
#include "engine/backends/cpu/conv/subsample.h"
#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/simd/simd.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

using onednn::ConvShape;

// A pointwise layer joins smaller maps into one, to share the reading of the
// filters. Larger ones stay apart, so that every batch size runs the same code.
constexpr int64_t kMinSeparatePixels = 48;

// Sizes that stand in for open ones when the filters are first packed.
constexpr int64_t kTypicalRows = 128;
constexpr int64_t kTypicalSide = 28;

// oneDNN has fast code for groups of this many channels.
constexpr int64_t kGroupMultiple = 8;

// oneDNN packs blocks of this many channels alike for nearly every size of map,
// so large filters are held once.
constexpr int64_t kBlock = 32;
// Its older pointwise code, whose layout is fixed, takes 24 channels at a time.
constexpr int64_t kFixedLayoutPointwiseBlock = 48;
// Each block rounds the input to 16 bits for itself, so those blocks are wide.
constexpr int64_t kHalfBlock = 128;
// The most elements in the filters of a block wider than kBlock.
constexpr int64_t kWideBlockFilters = 32 << 10;

// The axis along which a pointwise layer runs, if its size is known.
std::optional<WindowAxis> PointwiseAxis(const Dims& y) {
  const size_t last = y.size() - 1;
  Dim pixels = Product(y, std::min<size_t>(1, last), last);
  if (pixels.is_constant() && pixels.value() < kMinSeparatePixels)
    pixels = Product(y, 0, last);
  if (!pixels.is_constant() || pixels.value() < 1) return std::nullopt;
  return WindowAxis::Pointwise(pixels.value());
}

// The axes of one map, if their sizes are known.
std::optional<WindowAxes> KnownAxes(const Window& window, bool pointwise,
                                    Dims x, Dims y) {
  if (pointwise) {
    const std::optional<WindowAxis> axis = PointwiseAxis(y);
    return axis ? std::optional(WindowAxes{*axis}) : std::nullopt;
  }
  x[0] = y[0] = 1;
  const std::optional<Shape> input = ConstantShape(x);
  const std::optional<Shape> output = ConstantShape(y);
  if (!input || !output || !ConstantShape(window.pad_before) ||
      !ConstantShape(window.pad_after)) {
    return std::nullopt;
  }
  return AxesOf(window, *input, *output);
}

WindowAxes TypicalAxes(const Window& window, bool pointwise) {
  if (pointwise) return {WindowAxis::Pointwise(kTypicalRows)};
  WindowAxes axes;
  for (int i = 0; i < window.rank(); ++i) {
    // Gaps between taps would not change the layout, and could be vast.
    const int64_t stride = std::min(window.strides[i], window.size[i]);
    axes.push_back({(kTypicalSide - 1) * stride + window.size[i], kTypicalSide,
                    window.size[i], stride});
  }
  return axes;
}

// The filters with every `count` groups joined into one, by zeros between them.
absl::StatusOr<Tensor> JoinGroups(const Tensor& filters, int64_t groups,
                                  int64_t count) {
  Shape shape = filters.shape();
  const int64_t depth = shape.back();
  const int64_t rows = filters.size() / depth;
  shape.back() *= count;
  ASSIGN_OR_RETURN(Tensor joined, Tensor::Zeros(DType::kF32, shape));
  const float* from = filters.values<float>().data();
  float* to = joined.mutable_values<float>().data();
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t place = row / (rows / groups) % count;
    std::copy_n(from + row * depth, depth, to + (row * count + place) * depth);
  }
  return joined;
}

// How many groups must be joined before oneDNN has fast code for them; 1 if no
// small number will do.
int64_t GroupsToJoin(const ConvShape& shape) {
  for (int64_t count = 2; count <= kGroupMultiple; ++count) {
    if (shape.groups % count != 0) continue;
    const int64_t groups = shape.groups / count;
    if (groups == 1 || (shape.channels / groups % kGroupMultiple == 0 &&
                        shape.outputs / groups % kGroupMultiple == 0)) {
      return count;
    }
  }
  return 1;
}

// The code for one shape of slice, and the filters as that code wants them.
struct Routine {
  std::shared_ptr<const onednn::Conv> conv;
  PackedFilters::View filters;
};

// Blocks come in two widths: the full one, and what is left over.
constexpr int kBands = 2;

// The tasks for one size of map.
struct Schedule {
  struct Form {
    WindowAxes axes;
    // Set if the routines read a copy of the input.
    std::optional<WindowAxes> staged_axes;
    std::array<Routine, kBands> routines;
  };
  struct Slice {
    int64_t first_input;
    int64_t first_output;
    size_t form;
  };

  // Code is counted in full, though other layers may share it.
  size_t bytes() const {
    size_t total = sizeof(*this) + slices.size() * sizeof(Slice);
    for (const Form& form : forms) {
      for (const Routine& routine : form.routines)
        total += routine.conv ? routine.conv->code_bytes() : 0;
    }
    return total;
  }

  WindowAxes axes;
  std::vector<Form> forms;
  std::vector<Slice> slices;
};

// One node, for every size. Immutable once made, and thread-safe.
class Layer {
 public:
  static absl::StatusOr<std::shared_ptr<const Layer>> Create(
      const Graph& graph, const Node& node, DType factors, FilterStore* store);

  Layer(const op::Conv& op, DType factors)
      : factors_(factors),
        pointwise_(IsPointwise(op.window)),
        has_residual_(op.residual),
        tail_(op) {}

  size_t weight_bytes() const { return weight_bytes_; }
  bool is_direct() const { return is_direct_; }

  static absl::StatusOr<Launch> Bind(const std::shared_ptr<const Layer>& layer,
                                     const BindArgs& args);

 private:
  int64_t BandWidth(int band) const {
    return band == 0 ? block_ : outputs_ % block_;
  }
  ConvShape ShapeOf(WindowAxes axes, int64_t outputs) const {
    return {std::move(axes), groups_, channels_, outputs, factors_};
  }

  // Generates the code. AttachFilters completes the result.
  absl::StatusOr<Schedule> Compile(const WindowAxes& axes) const;
  absl::Status AttachFilters(Schedule& schedule) const;

  // These settle the groups and the blocks, and give the schedule for `axes`.
  absl::StatusOr<Schedule> CompileGrouped(const WindowAxes& axes,
                                          Tensor& filters);
  absl::StatusOr<Schedule> CompileBlocked(const WindowAxes& axes,
                                          bool only_size);
  absl::Status TakeFilters(const Tensor& filters, FilterStore* store,
                           Schedule& schedule);

  absl::Status Run(const Schedule& schedule, int64_t maps,
                   const RunArgs& run) const;
  absl::Status RunTask(const Schedule& schedule, int64_t map,
                       const Schedule::Slice& slice, int64_t block,
                       const RunArgs& run) const;

  const DType factors_;
  const bool pointwise_;
  const bool has_residual_;
  const simd::Tail tail_;
  int64_t groups_ = 1;
  int64_t channels_ = 0;
  int64_t outputs_ = 0;
  int64_t block_ = 0;
  std::array<std::shared_ptr<PackedFilters>, kBands> filters_;
  size_t weight_bytes_ = 0;
  bool is_direct_ = false;
  // Set if the graph fixes the size of a map.
  std::shared_ptr<const Schedule> fixed_;
};

absl::StatusOr<Schedule> Layer::Compile(const WindowAxes& axes) const {
  Schedule schedule{axes};
  std::vector<Schedule::Form>& forms = schedule.forms;
  for (const ConvSlice& slice : ChooseSlices(ShapeOf(axes, outputs_), block_)) {
    size_t form = 0;
    while (form < forms.size() && forms[form].axes[0] != slice.axis) ++form;
    if (form == forms.size()) forms.push_back({axes});
    forms[form].axes[0] = slice.axis;
    schedule.slices.push_back({slice.first_input, slice.first_output, form});
  }
  for (Schedule::Form& form : forms) {
    form.staged_axes = StagedAxes(form.axes, channels_ / groups_);
    if (form.staged_axes) {
      Shape staged = {channels_};
      for (const WindowAxis& axis : *form.staged_axes)
        staged.push_back(axis.input);
      RETURN_IF_ERROR(
          Annotate(CheckedElementCount(staged).status(), "the padded input"));
    }
    for (int band = 0; band < kBands && BandWidth(band) > 0; ++band) {
      ASSIGN_OR_RETURN(
          form.routines[band].conv,
          onednn::Conv::Get(
              ShapeOf(form.staged_axes.value_or(form.axes), BandWidth(band))));
    }
  }
  return schedule;
}

absl::Status Layer::AttachFilters(Schedule& schedule) const {
  for (Schedule::Form& form : schedule.forms) {
    for (int band = 0; band < kBands && BandWidth(band) > 0; ++band) {
      Routine& routine = form.routines[band];
      ASSIGN_OR_RETURN(routine.filters,
                       filters_[band]->In(routine.conv->filter_layout()));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Schedule> Layer::CompileGrouped(const WindowAxes& axes,
                                               Tensor& filters) {
  block_ = outputs_;
  ASSIGN_OR_RETURN(Schedule schedule, Compile(axes));
  const int64_t count = GroupsToJoin(ShapeOf(axes, outputs_));
  if (schedule.forms[0].routines[0].conv->is_direct() || count == 1)
    return schedule;
  ASSIGN_OR_RETURN(filters, JoinGroups(filters, groups_, count));
  groups_ /= count;
  return Compile(axes);
}

absl::StatusOr<Schedule> Layer::CompileBlocked(const WindowAxes& axes,
                                               bool only_size) {
  const bool rounds = factors_ != DType::kF32;
  block_ = ChooseBlock(ShapeOf(axes, outputs_), rounds ? kHalfBlock : kBlock);
  ASSIGN_OR_RETURN(Schedule schedule, Compile(axes));
  if (!pointwise_ || rounds) return schedule;
  int64_t width = kFixedLayoutPointwiseBlock;
  if (schedule.forms[0].routines[0].conv->layout_follows_size()) {
    // Short filters make short tasks, so take more where one layout will do.
    width = kWideBlockFilters / channels_ / (2 * kBlock) * (2 * kBlock);
    if (!only_size || width == 0) return schedule;
  }
  block_ = ChooseBlock(ShapeOf(axes, outputs_), width);
  return Compile(axes);
}

// `store` is null if no other node uses the filters.
absl::Status Layer::TakeFilters(const Tensor& filters, FilterStore* store,
                                Schedule& schedule) {
  std::array<bool, kBands> owned = {};
  for (int band = 0; band < kBands && BandWidth(band) > 0; ++band) {
    const int64_t width = BandWidth(band);
    const int64_t count = band == 0 ? outputs_ / width : 1;
    const Tensor plain =
        filters.Rows(band == 0 ? 0 : outputs_ - width, count * width);
    ASSIGN_OR_RETURN(const auto layout, onednn::FilterLayout::Plain(
                                            ShapeOf(schedule.axes, width)));
    owned[band] = true;
    filters_[band] = store != nullptr
                         ? store->Share(plain, layout, count, owned[band])
                         : std::make_shared<PackedFilters>(
                               plain, layout, count, /*keep_plain=*/false);
  }
  RETURN_IF_ERROR(AttachFilters(schedule));
  for (int band = 0; band < kBands; ++band)
    weight_bytes_ += owned[band] ? filters_[band]->bytes() : 0;
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Layer>> Layer::Create(const Graph& graph,
                                                           const Node& node,
                                                           DType factors,
                                                           FilterStore* store) {
  const op::Conv& op = *node.as<op::Conv>();
  Tensor filters = *graph.constant(node.inputs[1]);
  auto layer = std::make_shared<Layer>(op, factors);
  layer->groups_ = op.groups;
  layer->channels_ = filters.shape().back() * op.groups;
  layer->outputs_ = filters.shape().front();

  const std::optional<WindowAxes> known =
      KnownAxes(op.window, layer->pointwise_, graph.type(node.inputs[0]).dims,
                graph.type(node.outputs[0]).dims);
  const WindowAxes axes =
      known ? *known : TypicalAxes(op.window, layer->pointwise_);
  ASSIGN_OR_RETURN(Schedule schedule,
                   op.groups > 1
                       ? layer->CompileGrouped(axes, filters)
                       : layer->CompileBlocked(axes, known.has_value()));
  RETURN_IF_ERROR(layer->TakeFilters(filters, store, schedule));
  layer->is_direct_ = schedule.forms[0].routines[0].conv->is_direct();
  if (known) layer->fixed_ = std::make_shared<Schedule>(std::move(schedule));
  return layer;
}

absl::StatusOr<Launch> Layer::Bind(const std::shared_ptr<const Layer>& layer,
                                   const BindArgs& args) {
  const Shape& output = args.outputs[0].shape;
  const WindowAxes axes =
      *KnownAxes(std::get<op::Conv>(args.op).window, layer->pointwise_,
                 ToDims(args.inputs[0].shape), ToDims(output));
  std::shared_ptr<const Schedule> schedule = layer->fixed_;
  size_t bytes = 0;
  if (schedule == nullptr || schedule->axes != axes) {
    ASSIGN_OR_RETURN(Schedule fresh, layer->Compile(axes));
    RETURN_IF_ERROR(layer->AttachFilters(fresh));
    bytes = fresh.bytes();
    schedule = std::make_shared<Schedule>(std::move(fresh));
  }
  const int64_t maps = ElementCount(output) / layer->outputs_ /
                       ProductOf(&WindowAxis::output, axes);
  Launch launch{[layer, schedule, maps](const RunArgs& run) {
                  return layer->Run(*schedule, maps, run);
                },
                bytes};
  if (!layer->pointwise_) return launch;
  return WithSubsampledInput(std::move(launch), args);
}

absl::Status Layer::Run(const Schedule& schedule, int64_t maps,
                        const RunArgs& run) const {
  const int64_t per_map = std::ssize(schedule.slices);
  const int64_t slices = maps * per_map;
  const int64_t blocks = CeilDiv(outputs_, block_);
  // A thread takes neighbouring tasks, so the larger operand goes outside: each
  // thread then reads only its share of it.
  const bool blocks_outside =
      ProductOf(&WindowAxis::size, schedule.axes) * outputs_ >
      ProductOf(&WindowAxis::input, schedule.axes) * maps;
  return RunTasks(run, slices * blocks, [&](int64_t task) {
    const int64_t slice = blocks_outside ? task % slices : task / blocks;
    const int64_t block = blocks_outside ? task / slices : task % blocks;
    return RunTask(schedule, slice / per_map, schedule.slices[slice % per_map],
                   block, run);
  });
}

absl::Status Layer::RunTask(const Schedule& schedule, int64_t map,
                            const Schedule::Slice& slice, int64_t block,
                            const RunArgs& run) const {
  const Schedule::Form& form = schedule.forms[slice.form];
  const int64_t first_channel = block * block_;
  const int band = first_channel + block_ > outputs_ ? 1 : 0;
  const Routine& routine = form.routines[band];
  const int64_t width = BandWidth(band);
  const int64_t pixels = ProductOf(&WindowAxis::output, form.axes);

  const float* x = run.inputs[0].host<float>() +
                   (map * schedule.axes[0].input + slice.first_input) *
                       ProductOf(&WindowAxis::input, form.axes, 1) * channels_;
  const int64_t offset = (map * schedule.axes[0].output + slice.first_output) *
                             ProductOf(&WindowAxis::output, form.axes, 1) *
                             outputs_ +
                         first_channel;
  float* y = run.outputs[0].host<float>() + offset;
  const float* residual =
      has_residual_ ? run.inputs[3].host<float>() + offset : nullptr;

  const bool in_output = width == outputs_ && residual != y;
  const int64_t staged_size =
      form.staged_axes
          ? ProductOf(&WindowAxis::input, *form.staged_axes) * channels_
          : 0;
  const size_t sums_at = AlignUp(routine.conv->scratch_bytes());
  const size_t staged_at =
      sums_at + (in_output ? 0 : AlignUp(pixels * width * sizeof(float)));
  ASSIGN_OR_RETURN(std::byte* const scratch,
                   ThreadScratch(staged_at + staged_size * sizeof(float)));
  float* sums = in_output ? y : reinterpret_cast<float*>(scratch + sums_at);
  if (form.staged_axes) {
    auto* staged = reinterpret_cast<float*>(scratch + staged_at);
    StageInput(form.axes, *form.staged_axes, channels_, x, staged);
    x = staged;
  }
  RETURN_IF_ERROR(routine.conv->Run(
      x, routine.filters.block(band == 0 ? block : 0),
      run.inputs[2].host<float>() + first_channel, sums, scratch));
  simd::ApplyTail(tail_, {pixels,
                          width,
                          {sums, width},
                          {residual, outputs_},
                          {y, outputs_},
                          first_channel});
  return absl::OkStatus();
}

}  // namespace

Prepared PrepareDirectConv(const Graph& graph, const Node& node, DType factors,
                           FilterStore* store) {
  const op::Conv& op = *node.as<op::Conv>();
  if (op.window.rank() > 3) return std::nullopt;
  const auto created = Layer::Create(graph, node, factors, store);
  if (factors != DType::kF32 && (!created.ok() || !(*created)->is_direct()))
    return std::nullopt;
  ASSIGN_OR_RETURN(const std::shared_ptr<const Layer> layer, created);
  const char* const rounded =
      factors == DType::kF16 ? "oneDNN f16" : "oneDNN bf16";
  return Kernel{
      .bind =
          [layer](const BindArgs& args) { return Layer::Bind(layer, args); },
      .absorbed_inputs = {1},
      .weight_bytes = layer->weight_bytes(),
      .overwritable_input = op.residual ? std::optional(3) : std::nullopt,
      .method = factors == DType::kF32 ? "oneDNN" : rounded};
}

}  // namespace inferry::cpu
