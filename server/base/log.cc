#include "server/base/log.h"

#include "spdlog/logger.h"
#include "spdlog/sinks/stdout_color_sinks.h"

namespace inferry {
namespace {

spdlog::logger& Logger() {
  static spdlog::logger* logger = [] {
    auto* made = new spdlog::logger(
        "inferry", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
    made->set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
    return made;
  }();
  return *logger;
}

}  // namespace

void LogInfo(const std::string& message) {
  Logger().log(spdlog::level::info, spdlog::string_view_t(message));
}

void LogWarning(const std::string& message) {
  Logger().log(spdlog::level::warn, spdlog::string_view_t(message));
}

void LogError(const std::string& message) {
  Logger().log(spdlog::level::err, spdlog::string_view_t(message));
}

}  // namespace inferry
