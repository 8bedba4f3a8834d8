#include "server/base/log.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "server/base/json_writer.h"
#include "server/base/line_writer.h"
#include "spdlog/details/os.h"
#include "spdlog/logger.h"
#include "spdlog/sinks/base_sink.h"

namespace inferry {
namespace {

LogFormat log_format = LogFormat::kPlain;

constexpr std::chrono::seconds kFlushTime(1);

// Never destroyed, since its thread may be stuck in a write.
LineWriter& StandardError() {
  static LineWriter& writer = *new LineWriter(STDERR_FILENO);
  return writer;
}

class Sink final : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& entry) override {
    spdlog::memory_buf_t bytes;
    formatter_->format(entry, bytes);
    std::string line(bytes.data(), bytes.size());
    if (has_colors_ && entry.color_range_end > entry.color_range_start) {
      line.insert(entry.color_range_end, "\033[m");
      line.insert(entry.color_range_start, ColorOf(entry.level));
    }
    StandardError().Write(std::move(line));
  }

  void flush_() override {}

  static const char* ColorOf(spdlog::level::level_enum level) {
    if (level == spdlog::level::info) return "\033[32m";
    return level == spdlog::level::warn ? "\033[1;33m" : "\033[1;31m";
  }

  const bool has_colors_ = spdlog::details::os::in_terminal(stderr) &&
                           spdlog::details::os::is_color_terminal();
};

spdlog::logger& Logger() {
  static spdlog::logger* logger = [] {
    auto* made = new spdlog::logger("inferry", std::make_shared<Sink>());
    made->set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
    return made;
  }();
  return *logger;
}

// A model's files may supply any bytes. Further lines are indented, so that
// none can pass for an entry of its own.
std::string Printable(const std::string& message) {
  std::string text;
  for (const char c : message) {
    if (c == '\n') {
      text += "\n  ";
    } else if (absl::ascii_iscntrl(c)) {
      text += absl::CHexEscape({&c, 1});
    } else {
      text += c;
    }
  }
  return text;
}

bool IsOneWord(const std::string& text) {
  return std::ranges::all_of(text, [](char c) {
    return absl::ascii_isgraph(c) && c != '"' && c != '=';
  });
}

void AppendField(const LogField& field, std::string& line) {
  const auto* text = std::get_if<std::string>(&field.value);
  if (text != nullptr && text->empty()) return;
  const bool is_json = log_format == LogFormat::kJson;
  absl::StrAppend(&line, is_json ? ",\"" : " ", field.key,
                  is_json ? "\":" : "=");
  if (text == nullptr) {
    absl::StrAppend(&line, std::get<double>(field.value));
  } else if (!is_json && IsOneWord(*text)) {
    line += *text;
  } else {
    line += JsonWriter().String(*text).Take();
  }
}

spdlog::level::level_enum ToSpdlog(LogLevel level) {
  if (level == LogLevel::kInfo) return spdlog::level::info;
  return level == LogLevel::kWarning ? spdlog::level::warn : spdlog::level::err;
}

}  // namespace

void SetLogFormat(LogFormat format) {
  log_format = format;
  if (format != LogFormat::kJson) return;
  Logger().set_pattern(
      R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%v})",
      spdlog::pattern_time_type::utc);
}

void Log(LogLevel level, const std::string& message,
         std::span<const LogField> fields) {
  std::string line;
  if (log_format == LogFormat::kJson) {
    line = JsonWriter().String(message).Take();
  } else {
    line = Printable(message);
  }
  for (const LogField& field : fields) AppendField(field, line);
  Logger().log(ToSpdlog(level), spdlog::string_view_t(line));
}

void FlushLog() { StandardError().Flush(kFlushTime); }

uint64_t DroppedLogLines() { return StandardError().dropped(); }

std::optional<int64_t> LogRation::Take(Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  if (now >= second_ends_) {
    second_ends_ = now + std::chrono::seconds(1);
    taken_ = 0;
  }
  if (taken_ == kLinesPerSecond) {
    ++left_out_;
    return std::nullopt;
  }
  ++taken_;
  return std::exchange(left_out_, 0);
}

}  // namespace inferry
