// The series that exist only while the repository lists a version: its state,
// and Triton's nv_inference_*. Thread-safe.

#ifndef SERVER_METRICS_VERSION_SERIES_H_
#define SERVER_METRICS_VERSION_SERIES_H_

#include <span>
#include <vector>

#include "prometheus/metric_family.h"
#include "server/metrics/metrics.h"

namespace inferry {

std::vector<prometheus::MetricFamily> VersionSeries(
    std::span<const VersionReport> versions);

}  // namespace inferry

#endif  // SERVER_METRICS_VERSION_SERIES_H_
