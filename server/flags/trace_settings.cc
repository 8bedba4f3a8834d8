#include "server/flags/trace_settings.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/base/text.h"

namespace inferry {
namespace {

constexpr int kMostQueuedSpans = 1 << 20;

struct TraceSetting {
  std::string name;
  std::string value;  // Empty if it is not set.
};

TraceSetting Variable(const std::string& name) {
  const char* const value = std::getenv(name.c_str());
  return {name, std::string(
                    absl::StripAsciiWhitespace(value != nullptr ? value : ""))};
}

// The one for traces alone comes first.
TraceSetting ExporterVariable(const char* suffix) {
  TraceSetting own =
      Variable(absl::StrCat("OTEL_EXPORTER_OTLP_TRACES_", suffix));
  if (!own.value.empty()) return own;
  return Variable(absl::StrCat("OTEL_EXPORTER_OTLP_", suffix));
}

std::pair<std::string, std::string> Halves(absl::string_view text) {
  const std::pair<absl::string_view, absl::string_view> halves =
      absl::StrSplit(text, absl::MaxSplits('=', 1));
  return {std::string(absl::StripAsciiWhitespace(halves.first)),
          std::string(absl::StripAsciiWhitespace(halves.second))};
}

class TraceSettingsReader {
 public:
  TraceOptions Read(const std::vector<std::string>& trace_config) {
    ReadExporter();
    ReadSampler();
    ReadPairs(Variable("OTEL_RESOURCE_ATTRIBUTES"), options_.resource);
    if (const auto name = Variable("OTEL_SERVICE_NAME"); !name.value.empty())
      options_.resource["service.name"] = name.value;
    ReadBatching("max_queue_size", Variable("OTEL_BSP_MAX_QUEUE_SIZE"));
    ReadBatching("schedule_delay", Variable("OTEL_BSP_SCHEDULE_DELAY"));
    ReadBatching("max_export_batch_size",
                 Variable("OTEL_BSP_MAX_EXPORT_BATCH_SIZE"));
    for (const std::string& each : trace_config) ReadTritons(each);
    if (!trace_config.empty() && !options_.is_on && !is_level_off_ &&
        options_.warnings.empty())
      Warn({"--trace-config"}, "it needs mode=opentelemetry");
    options_.is_on &= !is_level_off_;
    if (absl::EqualsIgnoreCase(Variable("OTEL_SDK_DISABLED").value, "true"))
      return {};
    options_.spans_per_export =
        std::min(options_.spans_per_export, options_.max_queued_spans);
    return std::move(options_);
  }

 private:
  // No value is shown, since it may be a secret.
  void Warn(const TraceSetting& setting, absl::string_view reason) {
    options_.warnings.push_back(
        absl::StrCat(setting.name, " has no effect: ", reason));
  }

  std::optional<int64_t> Count(const TraceSetting& setting, int64_t least,
                               int64_t most = INT32_MAX) {
    int64_t count = 0;
    if (absl::SimpleAtoi(setting.value, &count) && count >= least &&
        count <= most)
      return count;
    if (!setting.value.empty())
      Warn(setting,
           absl::StrCat("expected a whole number from ", least, " to ", most));
    return std::nullopt;
  }

  void ReadPairs(const TraceSetting& setting,
                 std::map<std::string, std::string>& pairs) {
    for (const absl::string_view item :
         absl::StrSplit(setting.value, ',', absl::SkipWhitespace())) {
      const auto [key, value] = Halves(PercentDecoded(item));
      if (key.empty() || !absl::StrContains(item, '=') ||
          std::ranges::any_of(key + value, absl::ascii_iscntrl)) {
        Warn({"a part of " + setting.name}, "expected KEY=VALUE");
      } else {
        pairs[key] = value;
      }
    }
  }

  void ReadUrl(const TraceSetting& setting, absl::string_view path) {
    options_.collector.url =
        path.empty()
            ? setting.value
            : absl::StrCat(absl::StripSuffix(setting.value, "/"), path);
  }

  void ReadExporter() {
    CollectorOptions& collector = options_.collector;
    const TraceSetting endpoint = ExporterVariable("ENDPOINT");
    if (!endpoint.value.empty())
      ReadUrl(endpoint,
              absl::StrContains(endpoint.name, "TRACES") ? "" : "/v1/traces");
    const TraceSetting exporter = Variable("OTEL_TRACES_EXPORTER");
    const std::string kinds = absl::AsciiStrToLower(exporter.value);
    options_.is_on = kinds.empty() ? !endpoint.value.empty()
                                   : absl::StrContains(kinds, "otlp");
    if (!options_.is_on && !kinds.empty() && kinds != "none")
      Warn(exporter, "expected otlp or none");
    const TraceSetting protocol = ExporterVariable("PROTOCOL");
    if (options_.is_on && !protocol.value.empty() &&
        !absl::EqualsIgnoreCase(protocol.value, "http/protobuf"))
      Warn(protocol, "only http/protobuf is supported, usually on port 4318");
    ReadPairs(ExporterVariable("HEADERS"), collector.headers);
    if (const auto time = Count(ExporterVariable("TIMEOUT"), 1))
      collector.timeout = std::chrono::milliseconds(*time);
    collector.ca_file = ExporterVariable("CERTIFICATE").value;
    collector.certificate_file = ExporterVariable("CLIENT_CERTIFICATE").value;
    collector.key_file = ExporterVariable("CLIENT_KEY").value;
  }

  void ReadSampler() {
    const TraceSetting sampler = Variable("OTEL_TRACES_SAMPLER");
    const std::string name = absl::AsciiStrToLower(sampler.value);
    absl::string_view root = name;
    const bool follows_parent = absl::ConsumePrefix(&root, "parentbased_");
    if (root == "always_off") {
      options_.ratio = 0;
    } else if (root == "traceidratio") {
      const TraceSetting share = Variable("OTEL_TRACES_SAMPLER_ARG");
      double ratio = 0;
      if (absl::SimpleAtod(share.value, &ratio) && ratio >= 0 && ratio <= 1) {
        options_.ratio = ratio;
      } else if (!share.value.empty()) {
        Warn(share, "expected a number from 0 to 1");
      }
    } else if (root != "always_on") {
      if (!name.empty())
        Warn(sampler,
             "expected always_on, always_off or traceidratio, with or without "
             "parentbased_ before it");
      return;
    }
    options_.follows_parent = follows_parent;
  }

  // False if there is no such `key`.
  bool ReadBatching(absl::string_view key, const TraceSetting& setting) {
    if (key == "schedule_delay") {
      if (const auto time = Count(setting, 1))
        options_.export_delay = std::chrono::milliseconds(*time);
      return true;
    }
    if (key != "max_queue_size" && key != "max_export_batch_size") return false;
    size_t& spans = key == "max_queue_size" ? options_.max_queued_spans
                                            : options_.spans_per_export;
    spans = Count(setting, 1, kMostQueuedSpans).value_or(spans);
    return true;
  }

  // [MODE,]KEY=VALUE
  void ReadTritons(const std::string& text) {
    constexpr uint64_t kTritonsRate = 1000;
    const auto [name, value] = Halves(text);
    const TraceSetting setting = {"--trace-config " + Quoted(name), value};
    const std::string lower = absl::AsciiStrToLower(name);
    absl::string_view key = lower;
    if (key == "mode" && absl::EqualsIgnoreCase(value, "opentelemetry")) {
      options_.is_on = true;
      if (!options_.one_in && Variable("OTEL_TRACES_SAMPLER").value.empty())
        options_.one_in = kTritonsRate;
    } else if (key == "level") {
      is_level_off_ = absl::EqualsIgnoreCase(value, "off");
      if (!is_level_off_ && !absl::EqualsIgnoreCase(value, "timestamps"))
        Warn(setting, "spans hold times, and never tensors");
    } else if (key == "rate") {
      if (const auto rate = Count(setting, 0)) options_.one_in = *rate;
    } else if (key == "count") {
      if (const auto count = Count(setting, -1).value_or(-1); count >= 0)
        options_.most_traces = count;
    } else if (key == "opentelemetry,url") {
      ReadUrl(setting, "");
    } else if (key == "opentelemetry,resource") {
      ReadPairs(setting, options_.resource);
    } else if (!absl::ConsumePrefix(&key, "opentelemetry,bsp_") ||
               !ReadBatching(key, setting)) {
      Warn(setting,
           "this server takes mode=opentelemetry, level, rate, count, and "
           "opentelemetry's url, resource and bsp_*");
    }
  }

  TraceOptions options_;
  bool is_level_off_ = false;
};

}  // namespace

TraceOptions ReadTraceSettings(const std::vector<std::string>& trace_config) {
  return TraceSettingsReader().Read(trace_config);
}

}  // namespace inferry
