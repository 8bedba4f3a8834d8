#include "engine/quantize/quantizer.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <functional>
#include <span>
#include <unordered_map>
#include <utility>

#include "engine/base/status.h"
#include "engine/passes/check_assumptions.h"
#include "engine/passes/rewriter.h"
#include "engine/quantize/equalize.h"
#include "engine/quantize/pixel_levels.h"
#include "engine/quantize/rewrite.h"
#include "engine/quantize/samples.h"
#include "engine/quantize/smooth.h"
#include "engine/runtime/context.h"
#include "engine/runtime/network.h"

namespace inferry::quantize {
namespace {

using Tensors = std::vector<Tensor>;
using Indices = std::vector<size_t>;

// From this many samples on, every fourth is held out.
constexpr size_t kFewestToSplit = 16;
constexpr size_t kHeldOutStride = 4;
// The samples that show which channels stand out, that try a whole choice of
// layers, and one layer alone.
constexpr size_t kMostSurveySamples = 24;
constexpr size_t kMostTrialSamples = 48;
constexpr size_t kMostProbeSamples = 8;
// In multiplications: what it costs to write an output, and to fetch a weight.
constexpr double kElementCost = 32;
constexpr int64_t kWeightCost = 16;
// Calibration keeps all of a run's tensors at once.
constexpr size_t kMaxRunBytes = size_t{32} << 30;
constexpr size_t kMaxAnswerBytes = size_t{256} << 20;
constexpr std::chrono::seconds kTimingBudget(1);
constexpr size_t kFewestTimings = 5;
constexpr size_t kMostTimings = 101;

struct Layer {
  const Node* node;
  double cost = 0;   // About its time in f32, summed over the samples.
  double error = 0;  // With it alone in 8 bits.
};

// At most `most` of `all`, evenly spread.
Indices Spread(const Indices& all, size_t most) {
  Indices some(std::min(most, all.size()));
  for (size_t i = 0; i < some.size(); ++i)
    some[i] = all[i * all.size() / some.size()];
  return some;
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

bool IsQuantized(const Model& model, const Graph& optimized) {
  const auto is_set = [](const auto& scale) { return scale.has_value(); };
  return std::ranges::any_of(model.input_scales, is_set) ||
         std::ranges::any_of(model.output_scales, is_set) ||
         std::ranges::any_of(optimized.nodes(), [](const Node& node) {
           return IsAnyOf<op::IntegerConv, op::OnLevels>(node.op);
         });
}

class Quantizer {
 public:
  Quantizer(const Model& model, const Options& options, const Context& context,
            std::shared_ptr<const Graph> graph, Samples samples)
      : model_(model),
        vision_(model),
        text_(model),
        options_(options),
        context_(context),
        graph_(std::move(graph)),
        samples_(std::move(samples)) {
    for (size_t i = 0; i < samples_.given(); ++i) {
      const bool is_held_out =
          samples_.given() >= kFewestToSplit && (i + 1) % kHeldOutStride == 0;
      (is_held_out ? held_out_ : calibrating_).push_back(i);
    }
    FindLayers();
  }

  absl::StatusOr<Result> Run() && {
    if (layers_.empty()) {
      return absl::FailedPreconditionError(
          "there is nothing to quantize: it has no f32 convolution or dense "
          "layer outside branches and loops");
    }
    ASSIGN_OR_RETURN(f32_, Compile(graph_));
    RETURN_IF_ERROR(EqualizeChannels());
    RETURN_IF_ERROR(UsePixelLevels());
    RETURN_IF_ERROR(Calibrate());
    const Indices trials = WithBuiltIn(Spread(calibrating_, kMostTrialSamples));
    const Indices checks =
        WithBuiltIn(held_out_.empty() ? calibrating_ : held_out_);
    RETURN_IF_ERROR(KeepSensitiveLayers(trials, "Trying"));
    const size_t chosen = layers_.size();
    if (checks != trials) {
      RETURN_IF_ERROR(Annotate(
          KeepSensitiveLayers(checks, "Checking"),
          held_out_.empty()
              ? "on all the samples"
              : "on the samples held out, which may not be like the others"));
    }
    result_.kept_by_check = chosen - layers_.size();
    ASSIGN_OR_RETURN(result_.graph, WithIntegers(layers_));
    ASSIGN_OR_RETURN(const auto network, Compile(result_.graph));
    ASSIGN_OR_RETURN(const Agreement agreement,
                     Judge(*network, checks, "Reporting"));
    RETURN_IF_ERROR(Time(*network));
    if (samples_.are_pictures()) result_.sample_kind = "picture";
    if (samples_.are_texts()) result_.sample_kind = "text";
    result_.calibration_samples = calibrating_.size();
    result_.held_out_samples = held_out_.size();
    result_.integer_layers = layers_.size();
    result_.task = agreement.task();
    result_.error = agreement.error();
    result_.mean_cosine = agreement.mean_cosine();
    result_.least_cosine = agreement.least_cosine();
    result_.answers = agreement.answers();
    result_.confident_answers = agreement.confident_answers();
    return std::move(result_);
  }

 private:
  using StatisticsById = std::unordered_map<int, Statistics>;
  using SeeInput = std::function<void(size_t layer, const Tensor& input)>;

  Indices WithBuiltIn(Indices indices) const {
    for (size_t i = samples_.given(); i < samples_.size(); ++i)
      indices.push_back(i);
    return indices;
  }

  void FindLayers() {
    usable_.assign(graph_->value_count(), true);
    layers_.clear();
    for (const Node& node : graph_->nodes()) {
      if (IsLayer(*graph_, node)) layers_.push_back({&node});
    }
  }

  // False if there is no `graph`, or if weights in it have grown too large to
  // be quantized.
  bool Adopt(std::shared_ptr<const Graph> graph) {
    if (graph == nullptr) return false;
    const auto count = std::ranges::count_if(
        graph->nodes(),
        [&](const Node& node) { return IsLayer(*graph, node); });
    if (count != std::ssize(layers_)) return false;
    graph_ = std::move(graph);
    FindLayers();
    return true;
  }

  void Progress(const char* stage, size_t done, size_t total) const {
    if (stage != nullptr && options_.progress)
      options_.progress(stage, done, total);
  }

  absl::StatusOr<std::unique_ptr<Network>> Compile(
      std::shared_ptr<const Graph> graph) const {
    return Network::Create(std::move(graph), context_, {.warm_up = false});
  }

  absl::StatusOr<Tensors> RunOn(const Network& network,
                                const ReadyInputs& sample, size_t index) const {
    return Annotate(network.Run(sample.inputs), samples_.NameOf(index));
  }

  Placement PlacementOf(std::span<const Layer> layers) const {
    std::vector<bool> chosen(graph_->value_count());
    for (const Layer& layer : layers) chosen[layer.node->outputs[0].id] = true;
    return Place(*graph_, std::move(chosen), usable_);
  }

  Rewritten WithIntegers(std::span<const Layer> layers) const {
    return WriteQuantized(*graph_, PlacementOf(layers), calibration_);
  }

  // The graph, with `values` as its first outputs.
  Rewritten Showing(const Values& values) const {
    Rewriter r(*graph_);
    for (const Node& node : graph_->nodes()) {
      r.SetName(node.name);
      const Values outputs = r.EmitAll(node.op, r.Map(node.inputs));
      for (size_t i = 0; i < outputs.size(); ++i)
        r.Replace(node.outputs[i], outputs[i]);
    }
    for (const Value value : values) r.Output("", r.Map(value));
    return std::move(r).FinishOutputs();
  }

  // Of every tensor that any choice of layers would round. `see` is called for
  // several layers at once.
  absl::StatusOr<StatisticsById> Observe(const Indices& indices,
                                         const char* stage,
                                         const SeeInput& see = nullptr) {
    Values shown;
    StatisticsById statistics;
    std::unordered_map<int, size_t> places;
    const Placement all = PlacementOf(layers_);
    for (int id = 0; id < graph_->value_count(); ++id) {
      if (!all.rounded[id]) continue;
      statistics.try_emplace(id);
      places[id] = shown.size();
      shown.push_back({id});
    }
    ASSIGN_OR_RETURN(auto graph, Showing(shown));
    ASSIGN_OR_RETURN(const auto network, Compile(std::move(graph)));
    ThreadPool& pool = context_.pool();
    Progress(stage, 0, indices.size());
    for (size_t done = 0; const size_t index : indices) {
      ASSIGN_OR_RETURN(const Sample sample, samples_.Read(index));
      ASSIGN_OR_RETURN(const Tensors tensors, RunOn(*network, sample, index));
      pool.ParallelFor(std::ssize(shown), pool.size(), [&](int64_t i) {
        statistics.at(shown[i].id).Add(tensors[i]);
      });
      if (see) {
        pool.ParallelFor(std::ssize(layers_), pool.size(), [&](int64_t i) {
          see(i, tensors[places.at(layers_[i].node->inputs[0].id)]);
        });
      }
      Progress(stage, ++done, indices.size());
    }
    return statistics;
  }

  absl::Status EqualizeChannels() {
    ASSIGN_OR_RETURN(
        const StatisticsById statistics,
        Observe(WithBuiltIn(Spread(calibrating_, kMostSurveySamples)),
                "Surveying"));
    ASSIGN_OR_RETURN(auto equalized, samples_.are_texts()
                                         ? Smooth(*graph_, statistics)
                                         : Equalize(*graph_, statistics));
    Adopt(std::move(equalized));
    return absl::OkStatus();
  }

  absl::Status UsePixelLevels() {
    if (!samples_.are_pictures()) return absl::OkStatus();
    ASSIGN_OR_RETURN(auto graph,
                     ReadPixelLevels(*graph_, *layers_[0].node, *model_.image));
    if (!Adopt(std::move(graph))) return absl::OkStatus();
    calibration_.ranges[layers_[0].node->inputs[0].id] = kPixelRange;
    return absl::OkStatus();
  }

  // Learns the other ranges, and rounds the weights.
  absl::Status Calibrate() {
    std::vector<WindowCovariance> covariances;
    covariances.reserve(layers_.size());
    for (const Layer& layer : layers_) {
      covariances.emplace_back(*layer.node->as<op::Conv>(),
                               graph_->constant(layer.node->inputs[1])->shape(),
                               calibrating_.size());
    }
    const auto see = [&](size_t i, const Tensor& input) {
      layers_[i].cost += CostOf(*layers_[i].node, input);
      covariances[i].Add(input);
    };
    ASSIGN_OR_RETURN(const StatisticsById statistics,
                     Observe(WithBuiltIn(calibrating_), "Calibrating", see));
    usable_.assign(usable_.size(), false);
    for (const auto& [id, seen] : statistics) {
      usable_[id] = seen.usable();
      if (usable_[id]) calibration_.ranges.emplace(id, seen.BestRange());
    }
    for (size_t i = 0; const Layer& layer : std::exchange(layers_, {})) {
      const WindowCovariance& covariance = covariances[i++];
      const Values& inputs = layer.node->inputs;
      if (!usable_[inputs[0].id]) {
        result_.kept.push_back({layer.node->name, Describe(layer.node->op)});
        continue;
      }
      ASSIGN_OR_RETURN(
          calibration_.weights[layer.node->outputs[0].id],
          QuantizeWeights(
              *graph_->constant(inputs[1]), *graph_->constant(inputs[2]),
              statistics.at(inputs[0].id).ChannelMeans(), covariance.Plan()));
      layers_.push_back(layer);
    }
    if (!layers_.empty()) return absl::OkStatus();
    return absl::FailedPreconditionError(
        "the samples give every layer only zeros, or values that are not "
        "finite; calibrate on real inputs");
  }

  double CostOf(const Node& node, const Tensor& input) const {
    const Tensor& filters = *graph_->constant(node.inputs[1]);
    const int64_t pixels = Product(input.shape(), 0, input.rank() - 1);
    const int64_t stride = ElementCount(node.as<op::Conv>()->window.strides);
    return static_cast<double>(CeilDiv(pixels, stride) + kWeightCost) *
           (static_cast<double>(filters.size()) +
            kElementCost * static_cast<double>(filters.shape()[0]));
  }

  absl::StatusOr<Agreement> Judge(const Network& network,
                                  const Indices& indices,
                                  const char* stage = nullptr) {
    Agreement agreement(vision_, text_);
    Progress(stage, 0, indices.size());
    for (size_t done = 0; const size_t index : indices) {
      ASSIGN_OR_RETURN(const Sample sample, samples_.Read(index));
      ASSIGN_OR_RETURN(const Tensors actual, RunOn(network, sample, index));
      Tensors expected;
      if (const auto found = answers_.find(index); found != answers_.end()) {
        expected = found->second;
      } else {
        ASSIGN_OR_RETURN(expected, RunOn(*f32_, sample, index));
        for (const Tensor& tensor : expected)
          answer_bytes_ += tensor.byte_size();
        if (answers_.size() < kMostTrialSamples &&
            answer_bytes_ < kMaxAnswerBytes)
          answers_[index] = expected;
      }
      RETURN_IF_ERROR(Annotate(agreement.Add(sample, actual, expected),
                               samples_.NameOf(index)));
      Progress(stage, ++done, indices.size());
    }
    return agreement;
  }

  absl::StatusOr<double> ErrorWith(std::span<const Layer> layers,
                                   const Indices& indices,
                                   const char* stage = nullptr) {
    ASSIGN_OR_RETURN(auto graph, WithIntegers(layers));
    ASSIGN_OR_RETURN(const auto network, Compile(std::move(graph)));
    ASSIGN_OR_RETURN(const Agreement agreement,
                     Judge(*network, indices, stage));
    return agreement.error();
  }

  // Takes layers out of `layers_` until the rest are within the tolerance on
  // `trials`, first those that do the most harm for the time that they save.
  absl::Status KeepSensitiveLayers(const Indices& trials, const char* stage) {
    ASSIGN_OR_RETURN(double error, ErrorWith(layers_, trials, stage));
    if (error <= options_.tolerance) return absl::OkStatus();

    const Indices probes = Spread(trials, kMostProbeSamples);
    Progress("Weighing layers", 0, layers_.size());
    for (size_t done = 0; Layer & layer : layers_) {
      ASSIGN_OR_RETURN(layer.error, ErrorWith({&layer, 1}, probes));
      Progress("Weighing layers", ++done, layers_.size());
    }
    // Independent errors add up as squares.
    std::ranges::sort(layers_, {}, [](const Layer& layer) {
      return std::pair(layer.error * layer.error / std::max(layer.cost, 1.0),
                       layer.node);
    });

    size_t fitting = 0;
    size_t too_many = layers_.size();
    const size_t rounds = std::bit_width(too_many - 1);
    for (size_t round = 0; too_many - fitting > 1; ++round) {
      Progress("Choosing layers", round, rounds);
      const size_t count = (fitting + too_many) / 2;
      ASSIGN_OR_RETURN(error,
                       ErrorWith(std::span(layers_).first(count), trials));
      (error <= options_.tolerance ? fitting : too_many) = count;
    }
    if (fitting == 0) {
      return absl::FailedPreconditionError(
          absl::StrCat("no layer can be quantized within the tolerance of ",
                       options_.tolerance, ": with ", layers_[0].node->Label(),
                       " alone, the error is ", error));
    }
    for (; layers_.size() > fitting; layers_.pop_back()) {
      const Layer& layer = layers_.back();
      result_.kept.push_back(
          {layer.node->name, Describe(layer.node->op), layer.error});
    }
    return absl::OkStatus();
  }

  absl::Status Time(const Network& network) {
    using Clock = std::chrono::steady_clock;
    ASSIGN_OR_RETURN(const Sample sample, samples_.Read(0));
    // The first run refills the caches that the other network has emptied.
    const auto time = [&](const Network& one) -> absl::StatusOr<double> {
      RETURN_IF_ERROR(one.Run(sample.inputs).status());
      const Clock::time_point start = Clock::now();
      RETURN_IF_ERROR(one.Run(sample.inputs).status());
      return std::chrono::duration<double>(Clock::now() - start).count();
    };
    std::vector<double> before;
    std::vector<double> after;
    const Clock::time_point end = Clock::now() + kTimingBudget;
    while (after.size() < kFewestTimings ||
           (after.size() < kMostTimings && Clock::now() < end)) {
      ASSIGN_OR_RETURN(before.emplace_back(), time(*f32_));
      ASSIGN_OR_RETURN(after.emplace_back(), time(network));
    }
    result_.threads = context_.pool().size();
    result_.f32_seconds = Median(before);
    result_.int8_seconds = Median(after);
    return absl::OkStatus();
  }

  const Model& model_;
  const VisionModel vision_;
  const TextModel text_;
  const Options& options_;
  const Context& context_;
  std::shared_ptr<const Graph> graph_;
  Samples samples_;
  Indices calibrating_;
  Indices held_out_;
  std::vector<Layer> layers_;  // Those that are still to be quantized.
  std::vector<bool> usable_;   // By value id.
  Calibration calibration_;
  std::unique_ptr<Network> f32_;
  std::unordered_map<size_t, Tensors> answers_;  // Its first few, by sample.
  size_t answer_bytes_ = 0;
  Result result_;
};

}  // namespace

absl::StatusOr<Result> QuantizeModel(const Model& model,
                                     const Options& options) {
  ASSIGN_OR_RETURN(const auto context,
                   Context::Create({.threads = options.threads,
                                    .max_run_bytes = kMaxRunBytes}));
  ASSIGN_OR_RETURN(auto graph, CheckAssumptions(model.graph));
  // An optimised graph no longer shows which of its sizes of 1 is the batch.
  const Rewritten opened = OpenBatch(graph);
  ASSIGN_OR_RETURN(graph, Optimize(opened.value_or(graph)));
  if (IsQuantized(model, *graph))
    return absl::FailedPreconditionError("it is quantized already");
  ASSIGN_OR_RETURN(Samples samples,
                   Samples::Open(options.calibration, model, opened.ok()));
  return CatchExceptions([&] {
    return Quantizer(model, options, *context, std::move(graph),
                     std::move(samples))
        .Run();
  });
}

}  // namespace inferry::quantize
