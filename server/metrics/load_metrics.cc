#include "server/metrics/load_metrics.h"

#include "prometheus/counter.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"

namespace inferry {

LoadMetrics::LoadMetrics(prometheus::Registry& registry) {
  const auto family = [&](auto builder, const char* name, const char* help) {
    return &builder.Name(name).Help(help).Register(registry);
  };
  const prometheus::Histogram::BucketBoundaries seconds = {
      0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60};
  // Labels: result
  auto* const loads =
      family(prometheus::BuildCounter(), "inferry_model_loads_total",
             "Loads of a model version. `result` is ok or failed.");
  loads_ = {&loads->Add({{"result", "failed"}}),
            &loads->Add({{"result", "ok"}})};
  // Labels: result
  auto* const cache = family(
      prometheus::BuildCounter(), "inferry_cache_lookups_total",
      "Lookups in the cache of precompiled networks. `result` is hit, miss "
      "(compiled and stored) or unwritable (compiled but not stored).");
  cache_ = {&cache->Add({{"result", "hit"}}), &cache->Add({{"result", "miss"}}),
            &cache->Add({{"result", "unwritable"}})};
  evictions_ =
      &family(prometheus::BuildCounter(), "inferry_model_evictions_total",
              "Idle models unloaded to free memory in on-demand mode.")
           ->Add({});
  load_time_ = &family(prometheus::BuildHistogram(),
                       "inferry_model_load_duration_seconds",
                       "Time to load one model version.")
                    ->Add({}, seconds);
  cold_wait_ =
      &family(prometheus::BuildHistogram(),
              "inferry_cold_wait_duration_seconds",
              "Time that a request waited for its model to load on demand.")
           ->Add({}, seconds);
  resident_ = &family(prometheus::BuildGauge(), "inferry_resident_models",
                      "Models that are loaded.")
                   ->Add({});
}

void LoadMetrics::CountLoad(bool has_succeeded, Clock::duration time) const {
  loads_[has_succeeded ? 1 : 0]->Increment();
  load_time_->Observe(Seconds(time));
}

void LoadMetrics::CountCache(CacheResult result) const {
  cache_[result]->Increment();
}

void LoadMetrics::CountEviction() const { evictions_->Increment(); }

void LoadMetrics::ObserveColdWait(Clock::duration time) const {
  cold_wait_->Observe(Seconds(time));
}

void LoadMetrics::SetResident(size_t models) const {
  resident_->Set(static_cast<double>(models));
}

}  // namespace inferry
