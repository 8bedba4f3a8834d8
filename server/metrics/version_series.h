// The series that exist only while the repository lists a version: its state,
// and Triton's nv_inference_*. Thread-safe.

#ifndef SERVER_METRICS_VERSION_SERIES_H_
#define SERVER_METRICS_VERSION_SERIES_H_

#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "prometheus/metric_family.h"
#include "server/metrics/metrics.h"

namespace inferry {

std::vector<prometheus::MetricFamily> VersionSeries(
    std::span<const VersionReport> versions,
    const std::set<std::string>& unused);

// Past kMostModelsShownInFull, those that are not loaded or have had no
// request.
std::set<std::string> UnusedModels(
    std::span<const VersionReport> versions,
    absl::FunctionRef<bool(const std::string& model)> has_run);

}  // namespace inferry

#endif  // SERVER_METRICS_VERSION_SERIES_H_
