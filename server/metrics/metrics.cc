#include "server/metrics/metrics.h"

#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <set>
#include <tuple>
#include <utility>

#include "engine/base/ledger.h"
#include "prometheus/counter.h"
#include "prometheus/family.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "prometheus/text_serializer.h"
#include "server/metrics/process_series.h"
#include "server/metrics/saturation.h"
#include "server/metrics/version_series.h"

namespace inferry {

using prometheus::BuildCounter;
using prometheus::BuildGauge;
using prometheus::BuildHistogram;
using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;

// docs/reference/metrics.md is made from the help and the "Labels" comments in
// this folder.
struct Metrics::Families {
  template <template <typename> typename Builder, typename Metric>
  Family<Metric>& Add(Builder<Metric> builder, const char* name,
                      const char* help) {
    return builder.Name(name).Help(help).Register(registry);
  }

  // The family's own search would copy the labels for every request.
  Counter& RequestsOf(const std::string& model, const std::string& task,
                      absl::StatusCode code) {
    const std::lock_guard lock(request_series_mutex);
    const auto key = std::tie(code, task, model);
    if (const auto found = request_series.find(key);
        found != request_series.end())
      return *found->second;
    Counter& added = requests.Add({{"model", model},
                                   {"task", task},
                                   {"code", absl::StatusCodeToString(code)}});
    request_series.emplace(key, &added);
    return added;
  }

  prometheus::Registry registry;
  const LoadMetrics loads{registry};
  // Labels: model, task, code
  Family<Counter>& requests =
      Add(BuildCounter(), "inferry_requests_total",
          "Finished requests; each message of a stream is one. `task` is "
          "predict, classify, detect, embed, rerank or tokenize, and `code` is "
          "a gRPC status name. `model` is empty for an unknown model and "
          "during startup. Calls rejected before their model is known, as for "
          "a bad token or size, are not counted.");
  // Labels: reason
  Family<Counter>& refused =
      Add(BuildCounter(), "inferry_refused_requests_total",
          "Requests rejected because of overload. `reason` is deadline, "
          "queue_time, queue_size, memory or calls.");
  Counter& late = Add(BuildCounter(), "inferry_late_requests_total",
                      "Requests that were accepted but missed their deadline.")
                      .Add({});
  Counter& dropped_spans = Add(BuildCounter(), "inferry_dropped_spans_total",
                               "Trace spans dropped because the export queue "
                               "was full or the collector failed.")
                               .Add({});
  Gauge& sequences = Add(BuildGauge(), "inferry_open_sequences",
                         "Open sequences, whose state the server keeps.")
                         .Add({});
  Gauge& budget = Add(BuildGauge(), "inferry_memory_budget_bytes",
                      "Memory allowed for requests, decoded pictures and "
                      "replies (--memory-budget).")
                      .Add({});
  Gauge& budget_used =
      Add(BuildGauge(), "inferry_memory_budget_used_bytes",
          "Memory in use by requests, decoded pictures and replies.")
          .Add({});
  Gauge& memory_limit =
      Add(BuildGauge(), "inferry_memory_limit_bytes",
          "The smaller of the cgroup's memory limit and the machine's memory.")
          .Add({});
  Gauge& ledger_capacity =
      Add(BuildGauge(), "inferry_memory_capacity_bytes",
          "Memory that the server may reserve: the memory limit, less gRPC's "
          "buffers and a safety margin.")
          .Add({});
  // Labels: kind
  Family<Gauge>& ledger = Add(
      BuildGauge(), "inferry_memory_used_bytes",
      "Reserved memory, which can exceed resident memory. `kind` is weights "
      "(loaded models), loading (loads in progress), plans (plan caches), "
      "arenas (working memory of running batches), idle_arenas (kept for the "
      "next batches), scratch (kernels' per-thread buffers), tensors (inputs, "
      "outputs and other large blocks), requests (counted against "
      "--memory-budget) or other (the remaining resident memory, measured).");
  Gauge& threads =
      Add(BuildGauge(), "inferry_threads",
          "Threads that run models and decode pictures (--threads).")
          .Add({});
  Gauge& saturation =
      Add(BuildGauge(), "inferry_saturation",
          "Load signal for autoscaling, over the last 15 s: 0 is idle, 1 is "
          "full, and the maximum is 2. It is the highest utilisation among "
          "process CPU time, the CPU workers and each GPU, plus the fraction "
          "of requests rejected for overload. Deadline rejections count less "
          "below 50% utilisation, since more replicas would not help.")
          .Add({});
  std::atomic<uint64_t> answered = 0;
  std::atomic<uint64_t> refused_for_deadline = 0;
  std::atomic<uint64_t> refused_otherwise = 0;
  std::mutex load_mutex;
  Saturation load;
  const std::chrono::system_clock::time_point start =
      std::chrono::system_clock::now();
  // Labels: model
  Family<Histogram>& request_time =
      Add(BuildHistogram(), "inferry_request_duration_seconds",
          "Time from a request's arrival until its response is ready, "
          "including failed requests.");
  // Labels: model
  Family<Histogram>& queue_time =
      Add(BuildHistogram(), "inferry_queue_duration_seconds",
          "Time that a request waited for its first batch.");
  // Labels: model
  Family<Histogram>& decode_time =
      Add(BuildHistogram(), "inferry_decode_duration_seconds",
          "Time to decode, resize and normalise one picture.");
  // Labels: model
  Family<Histogram>& compute_time =
      Add(BuildHistogram(), "inferry_compute_duration_seconds",
          "Time to run one batch through the network.");
  // Labels: model
  Family<Histogram>& batch_size =
      Add(BuildHistogram(), "inferry_batch_size",
          "Rows, pictures or texts in one batch. A request that runs unbatched "
          "counts as 1.");
  // Labels: model
  Family<Counter>& tokens = Add(BuildCounter(), "inferry_tokens_total",
                                "Tokens processed by a text model.");
  // Labels: model
  Family<Counter>& truncated_texts =
      Add(BuildCounter(), "inferry_truncated_texts_total",
          "Texts truncated to the model's maximum length.");
  // Labels: model
  Family<Gauge>& queue_depth =
      Add(BuildGauge(), "inferry_queue_depth",
          "Requests with rows that are waiting for a batch.");
  // Labels: model, kind
  Family<Gauge>& memory =
      Add(BuildGauge(), "inferry_model_memory_bytes",
          "A model's memory on all devices. `kind` is weights (packed weights "
          "and constants), plans (its plan cache) or arena (working memory "
          "that its batches use now or used last).");
  // Labels: model, context
  Family<Counter>& context_rows =
      Add(BuildCounter(), "inferry_context_rows_total",
          "Rows or pictures processed on each device. `context` is cpu, cuda:0 "
          "and so on.");
  // Labels: context, kind
  Family<Gauge>& device_memory =
      Add(BuildGauge(), "inferry_device_memory_bytes",
          "GPU memory. `kind` is capacity, or weights or working for what this "
          "server holds. The memory of the driver and its libraries is not "
          "counted.");
  // Labels: context
  Family<Counter>& device_busy_time =
      Add(BuildCounter(), "inferry_device_busy_seconds_total",
          "Time during which a GPU had a run in progress, including copies.");
  // Labels: context, kind
  Family<Counter>& device_fallbacks =
      Add(BuildCounter(), "inferry_device_fallbacks_total",
          "GPU failures that fell back to a slower path. `kind` is routine (a "
          "library call), recording (a plan's recording for replay) or "
          "box_filter (a detector's box filter).");
  std::mutex device_mutex;  // A counter can only be advanced, not set.
  std::mutex request_series_mutex;
  std::map<std::tuple<absl::StatusCode, std::string, std::string>, Counter*,
           std::less<>>
      request_series;
  std::mutex versions_mutex;
  std::vector<VersionReport> versions;
  // Over each model's versions. One that is unloaded stays, with zeros.
  std::map<std::string, VersionReport> sums;
  std::map<std::string, const Histogram*> queue_times;
  // Labels: version, compiler
  std::set<std::string> unused_models;  // Their series are left out.
  Family<Gauge>& build_info = Add(BuildGauge(), "inferry_build_info",
                                  "Always 1. The labels describe the build.");
};

void ModelMetrics::ObserveQueueTime(Clock::duration time) const {
  queue_time_->Observe(Seconds(time));
}

void ModelMetrics::ObserveDecodeTime(Clock::duration time) const {
  decode_time_->Observe(Seconds(time));
}

void ModelMetrics::ObserveRun(int64_t rows, Clock::duration time) const {
  batch_size_->Observe(static_cast<double>(rows));
  compute_time_->Observe(Seconds(time));
}

void ModelMetrics::ObserveRequestTime(Clock::duration time) const {
  request_time_->Observe(Seconds(time));
}

void ContextMetrics::CountRows(int64_t rows) const {
  rows_->Increment(static_cast<double>(rows));
}

Metrics::Metrics(const std::string& version)
    : families_(std::make_unique<Families>()) {
  families_->build_info.Add({{"version", version}, {"compiler", __VERSION__}})
      .Set(1);
  // rate() misses what a series counted before its first scrape.
  for (int reason = 0; reason <= Overload::kCalls; ++reason)
    families_->refused.Add(
        {{"reason", NameOf(static_cast<Overload::Reason>(reason))}});
}

Metrics::~Metrics() = default;

const LoadMetrics& Metrics::loads() const { return families_->loads; }

void TextMetrics::CountText(int tokens, bool is_truncated) const {
  tokens_->Increment(tokens);
  if (is_truncated) truncated_->Increment();
}

TextMetrics Metrics::AddTextModel(const std::string& model) {
  const prometheus::Labels labels = {{"model", model}};
  return {families_->tokens.Add(labels),
          families_->truncated_texts.Add(labels)};
}

ModelMetrics Metrics::AddModel(const std::string& model) {
  const Histogram::BucketBoundaries seconds(kTimeBuckets.begin(),
                                            kTimeBuckets.end());
  const Histogram::BucketBoundaries rows = {1, 2, 4, 8, 16, 32};
  const prometheus::Labels labels = {{"model", model}};
  ModelMetrics series;
  series.queue_time_ = &families_->queue_time.Add(labels, seconds);
  series.decode_time_ = &families_->decode_time.Add(labels, seconds);
  series.compute_time_ = &families_->compute_time.Add(labels, seconds);
  series.request_time_ = &families_->request_time.Add(labels, seconds);
  series.batch_size_ = &families_->batch_size.Add(labels, rows);
  const std::lock_guard lock(families_->versions_mutex);
  families_->queue_times[model] = series.queue_time_;
  return series;
}

ContextMetrics Metrics::AddContext(const std::string& model,
                                   const std::string& context) {
  return ContextMetrics(
      families_->context_rows.Add({{"model", model}, {"context", context}}));
}

void Metrics::SetDevice(const DeviceReport& device) {
  const auto set_memory = [&](const char* kind, size_t bytes) {
    families_->device_memory.Add({{"context", device.context}, {"kind", kind}})
        .Set(static_cast<double>(bytes));
  };
  set_memory("capacity", device.capacity_bytes);
  set_memory("weights", device.weight_bytes);
  set_memory("working", device.working_bytes);
  const std::lock_guard lock(families_->device_mutex);
  Counter& busy =
      families_->device_busy_time.Add({{"context", device.context}});
  busy.Increment(Seconds(device.busy_time) - busy.Value());
  for (const auto& [kind, count] :
       {std::pair("routine", device.failed_routines),
        std::pair("recording", device.failed_recordings),
        std::pair("box_filter", device.failed_sieves)}) {
    Counter& failed = families_->device_fallbacks.Add(
        {{"context", device.context}, {"kind", kind}});
    failed.Increment(static_cast<double>(count) - failed.Value());
  }
}

void Metrics::SetVersions(std::vector<VersionReport> versions) {
  const std::lock_guard lock(families_->versions_mutex);
  for (auto& [model, sum] : families_->sums) sum = {};
  for (const VersionReport& version : versions) {
    if (!version.is_ready) continue;
    VersionReport& sum = families_->sums[version.model];
    sum.statistics.pending += version.statistics.pending;
    sum.memory += version.memory;
  }
  families_->unused_models =
      UnusedModels(versions, [&](const std::string& model) {
        const auto found = families_->queue_times.find(model);
        return found != families_->queue_times.end() &&
               found->second->Collect().histogram.sample_count > 0;
      });
  for (const auto& [model, sum] : families_->sums) {
    if (families_->unused_models.contains(model)) continue;
    families_->queue_depth.Add({{"model", model}})
        .Set(static_cast<double>(sum.statistics.pending));
    for (const auto& [kind, bytes] :
         {std::pair("weights", sum.memory.weight_bytes),
          std::pair("plans", sum.memory.plan_bytes),
          std::pair("arena", sum.memory.arena_bytes)}) {
      families_->memory.Add({{"model", model}, {"kind", kind}})
          .Set(static_cast<double>(bytes));
    }
  }
  families_->versions = std::move(versions);
}

void Metrics::CountRequest(const std::string& model, const std::string& task,
                           absl::StatusCode code) {
  families_->RequestsOf(model, task, code).Increment();
  if (code == absl::StatusCode::kOk) ++families_->answered;
}

void Metrics::CountRefusal(Overload::Reason reason) {
  families_->refused.Add({{"reason", NameOf(reason)}}).Increment();
  ++(reason == Overload::kDeadline ? families_->refused_for_deadline
                                   : families_->refused_otherwise);
}

void Metrics::CountLate() { families_->late.Increment(); }

void Metrics::CountDroppedSpans(size_t count) {
  families_->dropped_spans.Increment(static_cast<double>(count));
}

void Metrics::SetMemoryBudget(size_t size, size_t used) {
  families_->budget.Set(static_cast<double>(size));
  families_->budget_used.Set(static_cast<double>(used));
}

void Metrics::SetOpenSequences(size_t count) {
  families_->sequences.Set(static_cast<double>(count));
}

void Metrics::SetCapacity(int threads, size_t memory_limit) {
  families_->threads.Set(threads);
  families_->memory_limit.Set(static_cast<double>(memory_limit));
}

void Metrics::SampleLoad(std::vector<Clock::duration> busy) {
  // A batch that spreads over all cores is one busy worker, and the network's
  // threads are none.
  busy.insert(busy.begin(), DurationOf(Seconds(ProcessCpuTime()) /
                                       families_->threads.Value()));
  const std::lock_guard lock(families_->load_mutex);
  families_->load.Add({.time = Clock::now(),
                       .busy = std::move(busy),
                       .answered = families_->answered,
                       .refused_for_deadline = families_->refused_for_deadline,
                       .refused_otherwise = families_->refused_otherwise});
  families_->saturation.Set(families_->load.Read());
}

std::string Metrics::Serialize() const {
  const Ledger& ledger = Ledger::Get();
  families_->ledger_capacity.Set(static_cast<double>(ledger.capacity()));
  for (int i = 0; i < kMemoryKinds; ++i) {
    const auto kind = static_cast<MemoryKind>(i);
    families_->ledger.Add({{"kind", NameOf(kind)}})
        .Set(static_cast<double>(ledger.used(kind)));
  }
  const prometheus::TextSerializer serializer;
  std::vector<prometheus::MetricFamily> own = families_->registry.Collect();
  const std::lock_guard lock(families_->versions_mutex);
  const std::set<std::string>& unused = families_->unused_models;
  for (prometheus::MetricFamily& family : own) {
    // These exist only for what has happened, and tell of broken models too.
    if (unused.empty() || family.name == families_->requests.GetName())
      continue;
    std::erase_if(family.metric, [&](const prometheus::ClientMetric& series) {
      return std::ranges::any_of(series.label, [&](const auto& label) {
        return label.name == "model" && unused.contains(label.value);
      });
    });
  }
  return serializer.Serialize(own) +
         serializer.Serialize(ProcessSeries(families_->start)) +
         serializer.Serialize(VersionSeries(families_->versions, unused));
}

}  // namespace inferry
