#include "server/metrics/version_series.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

namespace inferry {
namespace {

prometheus::ClientMetric::Histogram SuccessTimesOf(const Statistics& totals) {
  prometheus::ClientMetric::Histogram histogram;
  histogram.sample_sum = static_cast<double>(totals.success.nanoseconds) / 1e9;
  for (size_t i = 0; i < totals.success_times.size(); ++i) {
    histogram.sample_count += totals.success_times[i];
    histogram.bucket.push_back({histogram.sample_count,
                                i < kTimeBuckets.size()
                                    ? kTimeBuckets[i]
                                    : std::numeric_limits<double>::infinity()});
  }
  return histogram;
}

}  // namespace

std::set<std::string> UnusedModels(
    std::span<const VersionReport> versions,
    absl::FunctionRef<bool(const std::string&)> has_run) {
  std::set<std::string> models;
  for (const VersionReport& report : versions) models.insert(report.model);
  if (models.size() <= kMostModelsShownInFull) return {};
  for (const VersionReport& report : versions) {
    const Statistics& s = report.statistics;
    if (report.is_ready && (s.success.count + s.fail.count + s.pending > 0 ||
                            has_run(report.model)))
      models.erase(report.model);
  }
  return models;
}

// Labels of all: model, version
std::vector<prometheus::MetricFamily> VersionSeries(
    std::span<const VersionReport> versions,
    const std::set<std::string>& unused) {
  using prometheus::MetricFamily;
  using prometheus::MetricType;
  std::vector<MetricFamily> families;
  for (const VersionReport& report : versions) {
    const auto add = [&](MetricType type, const char* name, const char* help,
                         auto value, const std::string& reason = "") {
      auto family = std::ranges::find(families, name, &MetricFamily::name);
      if (family == families.end())
        family = families.insert(family, {name, help, type});
      prometheus::ClientMetric& series = family->metric.emplace_back();
      series.label = {{"model", report.model}, {"version", report.version}};
      if (!reason.empty()) series.label.push_back({"reason", reason});
      series.counter.value = series.gauge.value = static_cast<double>(value);
      return &series;
    };
    add(MetricType::Gauge, "inferry_model_ready",
        "1 if the model version accepts requests, else 0.", report.is_ready);
    const bool is_unused = unused.contains(report.model);
    if (is_unused && report.failure.empty()) continue;
    // Labels: reason
    add(MetricType::Gauge, "inferry_model_load_failed",
        "1 if the model version's files failed to load, even if older files "
        "still serve. `reason` is then the start of the error message.",
        !report.failure.empty(), report.failure);
    if (!report.is_ready || is_unused) continue;

    const Statistics& s = report.statistics;
    const auto count = [&](const char* name, const char* help, uint64_t value,
                           const std::string& reason = "") {
      add(MetricType::Counter, name, help, value, reason);
    };
    const auto time = [&](const char* name, const char* help,
                          Statistics::Total total) {
      count(name, help, total.nanoseconds / 1000);
    };
    add(MetricType::Histogram, "inferry_version_request_duration_seconds",
        "Time from arrival to response of a model version's successful "
        "requests.",
        0)
        ->histogram = SuccessTimesOf(s);
    count("nv_inference_request_success", "Successful requests.",
          s.success.count);
    for (const auto& [reason, failures] :
         {std::pair("REJECTED", s.rejected), std::pair("CANCELED", s.cancelled),
          std::pair("BACKEND", s.backend), std::pair("OTHER", s.other)}) {
      // Labels: reason
      count("nv_inference_request_failure",
            "Failed requests. `reason` is REJECTED (overload, a timeout or a "
            "deadline), CANCELED, BACKEND or OTHER.",
            failures, reason);
    }
    count("nv_inference_count", "Rows processed.", s.inference_count);
    count("nv_inference_exec_count", "Batches executed.", s.execution_count);
    time("nv_inference_request_duration_us",
         "Total time of successful requests, in microseconds.", s.success);
    time("nv_inference_queue_duration_us",
         "Queue time of successful requests, in microseconds.", s.queue);
    time("nv_inference_compute_input_duration_us",
         "Time that successful requests spent while their batches' inputs were "
         "gathered or decoded, in microseconds.",
         s.compute_input);
    time("nv_inference_compute_infer_duration_us",
         "Time that successful requests spent while their batches ran, in "
         "microseconds.",
         s.compute_infer);
    time("nv_inference_compute_output_duration_us",
         "Time that successful requests spent while their batches' outputs "
         "were split, in microseconds.",
         s.compute_output);
    add(MetricType::Gauge, "nv_inference_pending_request_count",
        "Requests that are waiting for a batch.", s.pending);
  }
  return families;
}

}  // namespace inferry
