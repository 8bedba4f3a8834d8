#include "server/metrics/process_series.h"

#include <unistd.h>

#include <ctime>
#include <fstream>

#include "server/base/log.h"

namespace inferry {

Clock::duration ProcessCpuTime() {
  return DurationOf(static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
}

std::vector<prometheus::MetricFamily> ProcessSeries(
    std::chrono::system_clock::time_point start) {
  using prometheus::MetricType;
  std::vector<prometheus::MetricFamily> families;
  const auto add = [&](MetricType type, const char* name, const char* help,
                       double value) {
    families.push_back({name, help, type});
    prometheus::ClientMetric& series = families.back().metric.emplace_back();
    series.counter.value = series.gauge.value = value;
  };
  add(MetricType::Counter, "process_cpu_seconds_total",
      "CPU time of all the server's threads.", Seconds(ProcessCpuTime()));
  add(MetricType::Gauge, "process_start_time_seconds",
      "When the server started, since the Unix epoch.",
      Seconds(start.time_since_epoch()));
  add(MetricType::Counter, "inferry_log_lines_dropped_total",
      "Log lines dropped because the log's reader was too slow or a write "
      "failed.",
      static_cast<double>(DroppedLogLines()));
  double mapped_pages = 0;
  double resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages) {
    add(MetricType::Gauge, "process_resident_memory_bytes",
        "The server's resident memory.",
        resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE)));
  }
  return families;
}

}  // namespace inferry
