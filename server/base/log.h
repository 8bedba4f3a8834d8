// The server's log, on standard error. It never waits for its reader, and
// drops lines instead. Thread-safe, except for SetLogFormat.

#ifndef SERVER_BASE_LOG_H_
#define SERVER_BASE_LOG_H_

#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <variant>

#include "server/base/clock.h"

namespace inferry {

enum class LogFormat : uint8_t { kPlain, kJson };
enum class LogLevel : uint8_t { kInfo, kWarning, kError };

// Call it before there are threads.
void SetLogFormat(LogFormat format);

// A key of its own in JSON, and `key=value` in plain text, where the value is
// quoted if it could pass for anything else. Empty text is left out.
struct LogField {
  const char* key;
  std::variant<std::string, double> value;
};

void Log(LogLevel level, const std::string& message,
         std::span<const LogField> fields = {});

inline void LogInfo(const std::string& message) {
  Log(LogLevel::kInfo, message);
}
inline void LogWarning(const std::string& message) {
  Log(LogLevel::kWarning, message);
}
inline void LogError(const std::string& message) {
  Log(LogLevel::kError, message);
}

// Gives the reader a second to take the lines that wait. Call it before
// exiting.
void FlushLog();

// How many lines have been lost, to a reader that is behind or a failed write.
uint64_t DroppedLogLines();

// For lines that clients can cause, so that they cannot flood the log.
class LogRation {
 public:
  static constexpr int kLinesPerSecond = 20;

  // If a line may be written now, how many were left out since the last.
  std::optional<int64_t> Take(Clock::time_point now);

 private:
  std::mutex mutex_;
  Clock::time_point second_ends_;
  int taken_ = 0;
  int64_t left_out_ = 0;
};

}  // namespace inferry

#endif  // SERVER_BASE_LOG_H_
